"""One lane's standing parts: its plan, record, identity and worktree, and the checks that run there."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from lanemem import files, limits, times
from lanemem.access.session import Session
from lanemem.config import Settings, variable
from lanemem.errors import LanememError
from lanemem.git import paths
from lanemem.git.keeping import Keeper
from lanemem.git.worktree import Worktree
from lanemem.home import Home
from lanemem.lanes import fixes
from lanemem.lanes.pacing import Slot
from lanemem.lanes.run_context import RunContext
from lanemem.redaction import redact
from lanemem.runs import additions
from lanemem.runs.events import Details
from lanemem.runs.model import BLOCKED, MERGED, Evidence, PassedCheck, RunRecord
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.plans.shapes import Feature
from lanemem.runs.store import Run
from lanemem.text import one_line


def variables_of(run: Run, record: RunRecord, plan: LanePlan) -> dict[str, str]:
    """Tell a lane's processes who they are."""
    identity = _settings(run, record, plan, None).identity
    variables = {variable(key): value for key, value in identity.tags().items()}
    return variables | {"LANEMEM_HOME": run.home.path, "LANEMEM_FEATURES": str(run.checklist(plan.name))}


def _settings(run: Run, record: RunRecord, plan: LanePlan, session: str | None) -> Settings:
    scope = {"run": run.id, "lane": plan.name, "user": record.user, "app": record.app}
    return Settings(run.home, agent=plan.agent, session=session, **scope)


class Lane:
    def __init__(self, context: RunContext, plan: LanePlan) -> None:
        self.context = context
        self.plan = plan
        self.name = plan.name
        self.record = context.lanes[plan.name]
        self.client = context.clients[plan.launch.client]
        self.branch = context.run.lane_branch(plan.name)
        self.checklist_path = context.run.checklist(plan.name)
        self.slot = Slot(context.slots)
        self.log = context.log.bind(lane=plan.name)
        self.has_started_agent = False
        self._worktree: Worktree | None = None
        # Of the files that a person may add features to, as they were last seen.
        self._stamps: dict[Path, str] = {}
        # The checklist as an agent got it, while that has the file.
        self._lent: Checklist | None = None
        self._may_change = False
        self._settings = self.settings_for(None)
        self._variables = variables_of(context.run, context.record, plan)

    @property
    def worktree(self) -> Worktree:
        assert self._worktree is not None
        return self._worktree

    @property
    def is_open(self) -> bool:
        return self._worktree is not None

    @property
    def keeper(self) -> Keeper:
        return Keeper(self.worktree, self.last_pass, self.side_branch)

    @property
    def side_branch(self) -> str:
        """Where the last attempt's work goes if it is not merged."""
        return self.context.run.side_branch(self.name, len(self.record.attempts))

    @property
    def checklist(self) -> Checklist:
        return self.record.checklist

    @property
    def last_pass(self) -> str:
        assert self.record.last_pass is not None
        return self.record.last_pass

    def settings_for(self, session: str | None) -> Settings:
        """Memories are compared with the lane's own worktree, once it has one."""
        settings = _settings(self.context.run, self.context.record, self.plan, session)
        if self._worktree is not None:
            settings.home = Home(settings.home.path, str(self._worktree.folder))
        return settings

    def environment(self, feature_id: str | None = None) -> dict[str, str]:
        if feature_id is None:
            return self._variables
        return self._variables | {"LANEMEM_FEATURE": feature_id}

    def save(self, checklist: Checklist | None = None) -> None:
        """With a checklist, the lane's file shows that too."""
        if checklist:
            self.record.checklist = checklist
            self._look_at_file()
        self.context.database.save_lane(self.name, self.record)
        if checklist:
            self._write_checklist(self.checklist)

    def lend_checklist(self, checklist: Checklist, may_change: bool) -> None:
        """From now on the file is the agent's. Only a planner may change more than its feature's state."""
        self._look_at_file()
        self.save()
        self._write_checklist(checklist)
        self._lent, self._may_change = checklist, may_change

    def take_checklist_back(self) -> None:
        self._look_at_file()
        self._write_checklist(self.checklist)

    def take_up_additions(self) -> bool:
        """Of a person's, while no agent has the file. Return whether there are any."""
        has_added = False
        for path in additions.files_of(self.context.run, self.plan):
            stamp = files.stamp(path)
            if self._stamps.get(path) == stamp:
                continue
            self._stamps[path] = stamp
            found = additions.take_up(self.record, path, is_source=path != self.checklist_path)
            for feature_id in found.added:
                self.announce("feature_added", feature=feature_id)
                has_added = True
            for refusal in found.refusals:
                self._refuse_aloud(refusal)
        return has_added

    def _look_at_file(self) -> None:
        """Before it is written over, so that nothing that a person has added goes unseen."""
        lent, self._lent = self._lent, None
        if lent is None:
            if self.take_up_additions() and self.record.status in (MERGED, BLOCKED):
                additions.give_work(self.record)  # It has just ended, and no later look finds them new.
        elif not self._may_change and self._stamps[self.checklist_path] != files.stamp(self.checklist_path):
            with suppress(LanememError):  # The attempt's own notes say that it was broken.
                if new := additions.new_in(Checklist.read(self.checklist_path), lent):
                    self._refuse_aloud(redact(additions.refusal_during_attempt(new)))

    def _refuse_aloud(self, refusal: str) -> None:
        self.record.note(refusal)
        self.save()
        self.log.warning("a change to the checklist was not taken up", reason=refusal)
        self.tell_main(
            f"A change to the checklist of {self.name} was not taken up", refusal, needs_person=False
        )

    def _write_checklist(self, checklist: Checklist) -> None:
        checklist.write(self.checklist_path)
        self._stamps[self.checklist_path] = files.stamp(self.checklist_path)

    async def open(self, start: str, may_catch_up: bool = False) -> None:
        """Make the worktree, or find it as a stop or a crash left it."""
        record, worktrees = self.record, self.context.worktrees
        is_new = record.last_pass is None
        record.last_pass, record.merged = record.last_pass or start, record.merged or start
        self._worktree = worktrees.find(self.name, self.last_pass, self.note) if record.worktree else None
        if self._worktree is None:
            record.worktree = None
            self.save()  # Its branch is about to begin there, and the run's may have moved by the next try.
            self._worktree = await worktrees.make(self.name, self.last_pass, self.note, self.environment())
        else:
            await self.keeper.recover()
        await self.context.place.recover(self)
        has_moved = may_catch_up and not is_new and await self._catch_up()
        await self.set_up()
        if has_moved:
            await self.set_up_again()
        record.worktree = str(self.worktree.folder)
        with self.context.database.transaction():
            self.save()
            self.announce("lane_started", record.worktree)

    async def set_up(self) -> None:
        await self.context.worktrees.set_up(
            self.worktree, self.environment(), self.client.carried_files, self.plan.protect
        )

    async def _catch_up(self) -> bool:
        """A lane that goes on with nothing unmerged does so from the run's branch as it now stands."""
        record, tree, tip = self.record, self.worktree, self.context.tip
        has_parked_work = any(state.question or state.takes_up_parked for state in record.features.values())
        if record.has_unmerged_passes or has_parked_work or self.last_pass == tip:
            return False
        if self.context.settings["lanes.start_from_base"] and self.last_pass == self.context.record.base:
            return False
        is_untouched = tree.is_held and tree.held_commit == self.last_pass
        if not is_untouched or not await tree.git.contains(self.last_pass, tip):
            return False
        await tree.hold_at(tip)
        record.last_pass = record.merged = tip
        self.save()
        return True

    async def close(self) -> None:
        """Tear down, also when the run is cut off, and leave the worktree for a person to work in."""
        tree, self._worktree = self._worktree, None
        if tree is None or not tree.folder.is_dir():
            return
        await self.context.close(tree, self.environment())

    def announce(self, kind: str, remark: str | None = None, **details: Unpack[Details]) -> None:
        self.context.announce(kind, remark, **details | {"lane": self.name})

    def note(self, text: str) -> None:
        self.record.note(redact(text))

    def checks_of(self, feature: Feature) -> list[str]:
        return list(dict.fromkeys(filter(None, (feature.check, self.context.record.check))))

    async def run_check(
        self,
        check: str,
        feature_id: str,
        tree: Worktree,
        log: Path,
        is_final: bool = True,
        may_reuse: bool = False,
    ) -> str | None:
        """Return the failure, if there is one."""
        failure = await self.context.check(
            check, tree, self.environment(feature_id), log, is_final, may_reuse
        )
        await fixes.note_check(self, check, feature_id, tree, log, has_passed=failure is None)
        return failure

    async def recheck(
        self, tree: Worktree, features: list[Feature] | None = None, may_reuse: bool = True
    ) -> dict[str, str]:
        """See that the passed features' own checks pass there too, and return the failures by feature."""
        failures = {}
        for number, feature in enumerate(self.checklist.features, start=1):
            if feature.passes and feature.check and (features is None or feature in features):
                log = self.context.run.lane_folder(self.name) / f"recheck-{number}.log"
                if failure := await self.run_check(feature.check, feature.id, tree, log, may_reuse=may_reuse):
                    failures[feature.id] = failure
        return failures

    async def has_more_than_the_commit(self) -> bool:
        """Such as dependencies that its agent has installed, or a submodule that it has filled."""
        return bool(await self.worktree.filled_submodules() or await self.ignored_files())

    async def note_ignored_files(self) -> list[str]:
        ignored = await self.ignored_files()
        self.record.ignored = ignored[: limits.PATHS]
        return ignored

    async def ignored_files(self) -> list[str]:
        """Those that only this worktree has, apart from caches."""
        tree, found = self.worktree, []
        for path in await tree.ignored():
            if not (paths.is_cache(path) or self._is_given(path)):
                found.append(path + "/" if (tree.folder / path).is_dir() else path)
        return found

    def _is_given(self, path: str) -> bool:
        """Whether every worktree has it so, from the set-up or from the checkout."""
        tree, original = self.worktree, self.context.repository.folder / path
        if path in self.context.worktrees.included and paths.is_plain_file(original):
            return paths.digest(original) == paths.digest(tree.folder / path)
        # A link that is left alone is the agent's, in the place of an ignored folder.
        is_agents_link = path in tree.results.left_alone and (tree.folder / path).is_symlink()
        return tree.results.owns(path) and not is_agents_link

    @property
    def has_only_dependencies(self) -> bool:
        """Among its ignored files. They can be installed again, and anything else would be lost."""
        folder = Path(self.record.worktree or "")
        return all(paths.holds_dependencies(folder / path) for path in self.record.ignored)

    async def set_up_again(self) -> bool:
        """For a held worktree, whose commit may need other dependencies. Return whether that went well."""
        tree, worktrees = self.worktree, self.context.worktrees
        if not await worktrees.is_stale(tree):
            return False
        return await worktrees.set_up_again(tree, self.environment(), self.plan.protect) is None

    def note_need_of_ignored_files(self, check: str) -> None:
        if not self.has_only_dependencies:
            self.record.needs_ignored_files = True
        self.note(f"{check} passes only with files that git ignores, which are not merged.")

    def commit_subject(self, feature: Feature) -> str:
        return one_line(f"feat({self.name}): {redact(feature.description)}", 72)

    def evidence(self, feature: Feature, commit: str) -> Evidence:
        checks: list[PassedCheck] = [
            {"command": redact(check), "exit_code": 0} for check in self.checks_of(feature)
        ]
        return {"checks": checks, "commit": commit, "at": times.iso_of_seconds(time.time())}

    def tell_main(self, title: str, body: str, needs_person: bool) -> None:
        try:
            with Session(self._settings) as session:
                session.send_message(title, body, needs_person=needs_person)
            self.context.has_told_main = True
            self.context.has_called_for_person |= needs_person
        except LanememError as error:
            self.log.error("cannot post to the inbox", reason=str(error))
