"""Building the full command line from the table of commands."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer

import lanemem
from lanemem.cli import output
from lanemem.cli.help_pages import PlainCommand, PlainGroup
from lanemem.cli.options import with_groups
from lanemem.cli.table import COMMANDS, Group
from lanemem.errors import UsageError

_SUMMARY = """Shared memory for coding agents that work in parallel.

In your repository, begin with `lanemem connect claude` (or your client) and `lanemem import --git`.
The commands under "Start here" are all that you need at first.
"""
_STYLE: dict[str, Any] = {
    "cls": PlainGroup,
    "no_args_is_help": True,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": "markdown",
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


def build(first_word: str = "") -> typer.Typer:
    """If the word names a command, only that is loaded. Loading all would nearly double its time."""
    app = typer.Typer(help=_SUMMARY, **_STYLE)
    app.callback()(_options)
    is_named = any(first_word in entries for entries in COMMANDS.values())
    for panel, entries in COMMANDS.items():
        for name, entry in entries.items():
            if is_named and name != first_word:
                continue
            if isinstance(entry, str):
                app.command(name, cls=PlainCommand, rich_help_panel=panel)(_load(entry))
            else:
                app.add_typer(_group(entry), name=name, rich_help_panel=panel)
    return app


def _group(entry: Group) -> typer.Typer:
    summary, commands = entry
    group = typer.Typer(help=summary, **_STYLE)
    for name, place in commands.items():
        if name:
            group.command(name, cls=PlainCommand)(_load(place))
        else:
            group.callback(invoke_without_command=True, no_args_is_help=False)(
                _unless_subcommand(_load(place))
            )
    return group


def _load(place: str) -> Callable[..., None]:
    module, _, function = place.partition(".")
    return with_groups(getattr(import_module(f"lanemem.cli.{module}_commands"), function))


def _unless_subcommand(command: Callable[..., None]) -> Callable[..., None]:
    own = inspect.signature(command).parameters

    def callback(context: typer.Context, **arguments: Any) -> None:
        if context.invoked_subcommand is None:
            command(**arguments)
        elif any(value != own[name].default for name, value in arguments.items()):
            raise UsageError(f"put the options after `{context.invoked_subcommand}`.")

    first = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    callback.__signature__ = inspect.Signature([first, *own.values()])  # type: ignore[attr-defined]
    callback.__annotations__ = {"context": typer.Context, **command.__annotations__}
    return callback


def _print_version(wanted: bool) -> None:
    if wanted:
        output.say(f"lanemem {lanemem.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass
