"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from lanemem.cli.opening import Who as Who
from lanemem.cli.opening import project as project
from lanemem.cli.opening import project_as_it_is as project_as_it_is

# The identity flags as they were given. None leaves the matter to the environment and the config.
Filters = dict[str, Any]
# The values of any other group of options.
Group = dict[str, Any]
Place = dict[str, str | None]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _flags(panel: str, **helps: str) -> dict[str, tuple[Any, Any]]:
    """Options that take a text, each with its annotation and its default."""
    flags: dict[str, tuple[Any, Any]] = {}
    for key, text in helps.items():
        name = f"--{key.replace('_', '-')}"
        if key == "author":  # `from` cannot be a parameter's name.
            name = "--from"
        option = typer.Option(name, help=text, rich_help_panel=panel)
        flags[key] = (Annotated[str | None, option], None)
    return flags


def _count(text: str) -> tuple[Any, Any]:
    return Annotated[int | None, typer.Option(min=1, help=text, rich_help_panel="Limits")], None


_NO_STALE = typer.Option("--no-stale", help="Leave out stale memories.", rich_help_panel="Filters")
_BUDGET = typer.Option(
    "--budget", help="Such as 20usd, '2M tokens' or 8h. May be repeated.", rich_help_panel="Limits"
)
# A command's parameter with one of these names stands for all the options of its group.
_GROUPS = {
    "launch": _flags(
        "Agent",
        client="The agent: claude, codex, gemini, acp, or a short name such as cursor.",
        model="The client's model.",
        client_args="More arguments for the client, in one string. For acp, the agent's command.",
        command="Or any shell command that reads a prompt.",
    ),
    "worktree": _flags(
        "Checks and set-up",
        check="Must pass after every feature and every merge.",
        setup="A command that prepares each worktree.",
        teardown="A command that undoes the set-up.",
        folder="Run agents and checks in this folder of the repository.",
    ),
    "pace": {
        "max_parallel": _count("The most lanes at once. Default: what the machine fits."),
        "max_attempts": _count("The most attempts at a feature."),
        "budgets": (Annotated[list[str] | None, _BUDGET], None),
        **_flags("Limits", until="End at this local time, such as 07:00."),
    },
    "who": _flags(
        "Identity",
        agent="Who is acting. Default: main.",
        run="Tags writes, and narrows recall.",
        lane="Tags writes, and narrows recall.",
        user="Tags writes, and hides other users' memories.",
        app="Tags writes, and hides other apps' memories.",
    ),
    "selection": _flags(
        "Selection",
        agent="Only rows with exactly this agent.",
        run="Only rows with exactly this run.",
        lane="Only rows with exactly this lane.",
        user="Only rows with exactly this user.",
        app="Only rows with exactly this app.",
    ),
    "filters": _flags(
        "Filters",
        author="Only what this agent wrote.",
        kind="Only this kind.",
        tag="Only with this tag.",
        domain="Only outcomes of this domain, and memories tagged with it.",
        since="From this day or time on, or within an age such as 7d.",
        until="Up to and including this day or time.",
        workspace="Only from this workspace, by its id or its name.",
        chat="Only from this chat.",
        thread="Only from this thread.",
    )
    | {"no_stale": (Annotated[bool, _NO_STALE], False)},
    "place": _flags(
        "Place",
        workspace="The id of the workspace where it was said.",
        workspace_name="Its name.",
        chat="The id of the chat.",
        chat_name="Its name.",
        thread="The id of the thread.",
        thread_name="Its name.",
    ),
}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each option of a command's groups, and hand the command each group as one dict."""
    own = inspect.signature(command).parameters
    groups = {name: flags for name, flags in _GROUPS.items() if name in own}

    @functools.wraps(command)
    def gathered(**arguments: Any) -> None:
        grouped = {}
        for name, flags in groups.items():
            grouped[name] = {key: arguments.pop(key) for key in flags}
        command(**grouped, **arguments)

    parameters = [parameter for name, parameter in own.items() if name not in groups]
    by_keyword = inspect.Parameter.KEYWORD_ONLY
    for flags in groups.values():
        for key, (annotation, default) in flags.items():
            parameters.append(inspect.Parameter(key, by_keyword, default=default, annotation=annotation))
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered


def without_lane(who: Who) -> Who:
    """For a command whose --lane names the lane to act on, and not who is acting."""
    return who | {"lane": None}
