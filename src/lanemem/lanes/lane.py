"""One lane's standing parts: its plan, record, identity and worktree, and the checks that run there."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Unpack

from lanemem import times
from lanemem.access.session import Session
from lanemem.config import Settings, variable
from lanemem.errors import LanememError
from lanemem.git import paths
from lanemem.git.keeping import Keeper
from lanemem.git.worktree import Worktree
from lanemem.lanes import fixes
from lanemem.lanes.pacing import Slot
from lanemem.lanes.run_context import RunContext
from lanemem.redaction import redact
from lanemem.runs.events import Details
from lanemem.runs.model import Evidence, PassedCheck, RunRecord
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.plans.shapes import Feature
from lanemem.runs.store import Run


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
        return _settings(self.context.run, self.context.record, self.plan, session)

    def environment(self, feature_id: str | None = None) -> dict[str, str]:
        if feature_id is None:
            return self._variables
        return self._variables | {"LANEMEM_FEATURE": feature_id}

    def save(self, checklist: Checklist | None = None) -> None:
        self.record.checklist = checklist or self.checklist
        self.record.write(self.context.run, self.name)
        if checklist:
            checklist.write(self.checklist_path)

    async def open(self, start: str) -> None:
        """Make the worktree, or find it as a stop or a crash left it."""
        record, worktrees = self.record, self.context.worktrees
        record.last_pass, record.merged = record.last_pass or start, record.merged or start
        self._worktree = worktrees.find(self.name, self.last_pass, self.note) if record.worktree else None
        if self._worktree is None:
            record.worktree = None
            self._worktree = await worktrees.make(self.name, self.last_pass, self.note, self.environment())
        else:
            await self.keeper.recover()
        await worktrees.set_up(
            self.worktree, self.environment(), self.client.carried_files, self.plan.protect
        )
        record.worktree = str(self.worktree.folder)
        self.announce("lane_started", record.worktree)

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
        self, check: str, feature_id: str, tree: Worktree, log: Path, is_final: bool = True
    ) -> str | None:
        """Return the failure, if there is one."""
        finished = await self.context.check(check, tree, self.environment(feature_id), log, is_final)
        await fixes.note_check(self, check, feature_id, tree, log, has_passed=finished.code == 0)
        if finished.code == 0:
            return None
        return f"The check `{redact(check)}` {finished.ending}.\n{finished.tail}"

    async def recheck(self, tree: Worktree, features: list[Feature] | None = None) -> dict[str, str]:
        """Run the passed features' own checks again, and return the failures by feature."""
        failures = {}
        for number, feature in enumerate(self.checklist.features, start=1):
            if feature.passes and feature.check and (features is None or feature in features):
                log = self.context.run.lane_folder(self.name) / f"recheck-{number}.log"
                if failure := await self.run_check(feature.check, feature.id, tree, log):
                    failures[feature.id] = failure
        return failures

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

    async def has_only_dependencies(self) -> bool:
        """Among its ignored files. They can be installed again, and anything else would be lost."""
        return all(
            paths.holds_dependencies(self.worktree.folder / path) for path in await self.ignored_files()
        )

    async def set_up_again(self) -> bool:
        """For a held worktree, whose commit may need other dependencies. Return whether that went well."""
        tree, worktrees = self.worktree, self.context.worktrees
        if not await worktrees.is_stale(tree):
            return False
        return await worktrees.set_up_again(tree, self.environment(), self.plan.protect) is None

    async def note_need_of_ignored_files(self, check: str) -> None:
        if not await self.has_only_dependencies():
            self.record.needs_ignored_files = True
        self.note(f"{check} passes only with files that git ignores, which are not merged.")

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
        except LanememError as error:
            self.log.error("cannot post to the inbox", reason=str(error))
