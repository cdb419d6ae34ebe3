"""The options that all commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

# The identity flags as they were given. None leaves the matter to the environment and the config.
Who = dict[str, str | None]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_WHO_HELP = {
    "agent": "Who is acting. Default: main.",
    "run": "Tags writes, and narrows recall.",
    "lane": "Tags writes, and narrows recall.",
    "user": "Tags writes, and hides other users' memories.",
    "app": "Tags writes, and hides other apps' memories.",
}


def with_identity(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the five identity flags, gathered into its first parameter."""

    @functools.wraps(command)
    def gathered(**arguments: Any) -> None:
        command({key: arguments.pop(key) for key in _WHO_HELP}, **arguments)

    flags = [
        inspect.Parameter(
            key,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, typer.Option(f"--{key}", help=text, rich_help_panel="Identity")],
        )
        for key, text in _WHO_HELP.items()
    ]
    parameters = [*list(inspect.signature(command).parameters.values())[1:], *flags]
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered
