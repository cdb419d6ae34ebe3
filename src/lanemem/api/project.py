"""`Project`: where every operation begins."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

from lanemem import children
from lanemem.api.part import Notice, Opened, as_list
from lanemem.config import Settings
from lanemem.home import Home

# Each part is imported when it is first used, since a command should load only its own.
if TYPE_CHECKING:
    from lanemem.api.connections import Connections
    from lanemem.api.context import Context
    from lanemem.api.cron import Cron
    from lanemem.api.data import Data
    from lanemem.api.inbox import Inbox
    from lanemem.api.lane import Lane
    from lanemem.api.learning import Learning
    from lanemem.api.loops import Loops
    from lanemem.api.maintenance import DrainCounts, Maintenance
    from lanemem.api.memory import Memory
    from lanemem.api.oversight import Oversight
    from lanemem.api.posts import Posts
    from lanemem.api.run import Run
    from lanemem.api.runs import Runs
    from lanemem.api.workspace import Workspace


class Project:
    """One repository's memory, inbox and runs, as one identity sees them. Threads may share it.

    `root` is any folder in the repository, by default the current one. Other arguments that are left out
    come from the environment and the config. `on_notice` gets what is worth telling a person and is no
    failure, which otherwise goes to the logger `lanemem`.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] | None = None,
        *,
        agent: str | None = None,
        user: str | None = None,
        app: str | None = None,
        run: str | None = None,
        lane: str | None = None,
        audience: str | None = None,
        session: str | None = None,
        home: str | os.PathLike[str] | None = None,
        on_notice: Notice | None = None,
    ) -> None:
        children.restore_variables()
        scope = {"run": run, "lane": lane, "user": user, "app": app}
        settings = Settings(
            Home.of_project(root, home), agent=agent, audience=audience, session=session, **scope
        )
        self._opened = Opened(settings, on_notice)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the runs that it has started. They can be resumed."""
        if self._opened.supervisors:
            self.runs.close()
        if "global_data" in vars(self):
            self.global_data._opened.close()
        self._opened.close()

    def start(
        self,
        *,
        goals: str | Sequence[str] | None = None,
        plan: str | os.PathLike[str] | None = None,
        goals_file: str | os.PathLike[str] | None = None,
        command: str | None = None,
        client: str | None = None,
        model: str | None = None,
        client_args: str | Sequence[str] | None = None,
        check: str | None = None,
        setup: str | None = None,
        teardown: str | None = None,
        folder: str | None = None,
        protect: str | Sequence[str] | None = None,
        features_checklist: bool = False,
        no_memory: bool = False,
        base: str = "HEAD",
        max_parallel: int | None = None,
        max_attempts: int | None = None,
        budget: str | Sequence[str] | None = None,
        until: str | None = None,
        dry_run: bool = False,
        runners: bool = False,
        remote: str | None = None,
    ) -> Run:
        """Start a run with the options of `mega`, and return as soon as it is under way.

        It ends with this project, or with this process.
        """
        from lanemem.api import runs

        asked = runs.RunRequest(
            goals=as_list(goals),
            goals_file=runs.as_file(goals_file, self._opened.settings.home.folder),
            plan=runs.as_file(plan, self._opened.settings.home.folder),
            client=client,
            model=model,
            client_args=runs.as_arguments(client_args),
            command=command,
            check=check,
            setup=setup,
            teardown=teardown,
            folder=folder and os.fspath(folder),
            protect=list(map(os.fspath, as_list(protect))),
            features_checklist=features_checklist,
            no_memory=no_memory,
            base=base,
            dry_run=dry_run,
            runners=runners,
            remote=remote,
        )
        return self.runs.start(asked, runs.Pace(max_parallel, max_attempts, as_list(budget), until))

    def resume(
        self,
        id: str | None = None,
        *,
        lane: str | None = None,
        check: str | None = None,
        setup: str | None = None,
        plan: str | os.PathLike[str] | None = None,
        max_parallel: int | None = None,
        max_attempts: int | None = None,
        budget: str | Sequence[str] | None = None,
        until: str | None = None,
    ) -> Run:
        """Go on with a run, by default the newest. One that was ended on purpose has to be named.

        `lane` goes on with that one alone. `check`, `setup` and `plan` correct the run, even a live one.
        """
        from lanemem.api import runs

        asked = runs.ResumeRequest(
            id, lane, check, setup, runs.as_file(plan, self._opened.settings.home.folder)
        )
        return self.runs.resume(asked, runs.Pace(max_parallel, max_attempts, as_list(budget), until))

    def run(self, id: str | None = None) -> Run:
        """Any run, whoever started it. By default the newest."""
        return self.runs.find(id)

    def drain(self) -> DrainCounts:
        """Apply all queued writes, and count them."""
        return self.maintenance.drain()

    def context(
        self,
        query: str | None = None,
        *,
        budget: int | None = None,
        only_relevant: bool = False,
        paths: Sequence[str | os.PathLike[str]] = (),
    ) -> str:
        """The block for an agent's prompt: its feature, messages, news and memories related to the query.

        A program that calls it on every turn passes `only_relevant`, and gets what a hook would deliver.
        """
        return self.agent_context.block(query, budget, only_relevant=only_relevant, paths=paths)["context"]

    def with_notices(self, notice: Notice) -> Project:
        """A view for one request of a server, whose notices go to `notice`. Close only the original."""
        return self._view(notice, is_tolerant=False)

    def tolerant(self, notice: Notice) -> Project:
        """Such a view for showing things. A read does without a damaged store, which gets a notice."""
        return self._view(notice, is_tolerant=True)

    def _view(self, notice: Notice, is_tolerant: bool) -> Project:
        view = Project.__new__(Project)
        view._opened = self._opened.view(notice, is_tolerant)
        return view

    @property
    def identity(self) -> dict[str, str]:
        """The agent, and those parts of the scope that are set."""
        return self._opened.settings.identity.tags()

    @cached_property
    def memory(self) -> Memory:
        from lanemem.api.memory import Memory

        return Memory._of(self._opened)

    @cached_property
    def runs(self) -> Runs:
        from lanemem.api.runs import Runs

        return Runs(self._opened)

    @cached_property
    def oversight(self) -> Oversight:
        from lanemem.api.oversight import Oversight

        return Oversight(self._opened)

    @cached_property
    def lane(self) -> Lane:
        from lanemem.api.lane import Lane

        return Lane(self._opened)

    @cached_property
    def inbox(self) -> Inbox:
        from lanemem.api.inbox import Inbox

        return Inbox(self._opened)

    @cached_property
    def loops(self) -> Loops:
        from lanemem.api.loops import Loops

        return Loops(self._opened)

    @cached_property
    def posts(self) -> Posts:
        from lanemem.api.posts import Posts

        return Posts(self._opened)

    @cached_property
    def cron(self) -> Cron:
        from lanemem.api.cron import Cron

        return Cron(self._opened)

    @cached_property
    def workspace(self) -> Workspace:
        from lanemem.api.workspace import Workspace

        return Workspace(self._opened)

    @cached_property
    def learning(self) -> Learning:
        from lanemem.api.learning import Learning

        return Learning(self._opened)

    @cached_property
    def data(self) -> Data:
        from lanemem.api.data import Data

        return Data(self._opened)

    @cached_property
    def global_data(self) -> Data:
        """The same operations on the home that follows its user to every project."""
        from lanemem.api.data import Data

        return Data(Opened(self._opened.settings.of_global_home(), self._opened.notice))

    @cached_property
    def connections(self) -> Connections:
        from lanemem.api.connections import Connections

        return Connections(self._opened)

    @cached_property
    def maintenance(self) -> Maintenance:
        from lanemem.api.maintenance import Maintenance

        return Maintenance(self._opened)

    @cached_property
    def agent_context(self) -> Context:
        from lanemem.api.context import Context

        return Context(self._opened)
