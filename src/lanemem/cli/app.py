"""The full command line: every command, and how `--help` groups them."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

import lanemem
from lanemem.cli import (
    agent_commands,
    check_commands,
    dead_commands,
    home_commands,
    inbox_commands,
    lane_commands,
    memory_commands,
    output,
    run_commands,
)
from lanemem.cli.options import with_groups

_STYLE: dict[str, Any] = {
    "no_args_is_help": True,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": "markdown",
    "context_settings": {"help_option_names": ["-h", "--help"]},
}
app = typer.Typer(help="Shared memory for coding agents that work in parallel.", **_STYLE)


def _commands(parent: typer.Typer, panel: str | None, **commands: Callable[..., None]) -> None:
    for name, command in commands.items():
        parent.command(name.rstrip("_"), rich_help_panel=panel)(with_groups(command))


def _group(name: str, panel: str, summary: str, **commands: Callable[..., None]) -> typer.Typer:
    group = typer.Typer(help=summary, **_STYLE)
    _commands(group, None, **commands)
    app.add_typer(group, name=name, rich_help_panel=panel)
    return group


def _print_version(wanted: bool) -> None:
    if wanted:
        output.say(f"lanemem {lanemem.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


_commands(
    app,
    "Memory",
    add=memory_commands.add,
    recall=memory_commands.recall,
    search=memory_commands.search,
    timeline=memory_commands.timeline,
    context=memory_commands.context,
    show=memory_commands.show,
    verify=memory_commands.verify,
    export=memory_commands.export,
)
_commands(
    app,
    "Agents",
    connect=agent_commands.connect,
    disconnect=agent_commands.disconnect,
    mcp=agent_commands.mcp,
    hook=agent_commands.hook,
    capture=agent_commands.capture,
)
_commands(
    app,
    "Lanes",
    demo=lane_commands.demo,
    mega=run_commands.mega,
    report=run_commands.report,
    resume=run_commands.resume,
    stop=run_commands.stop,
    runs=run_commands.list_runs,
    logs=run_commands.logs,
    credit=run_commands.credit,
    clean=lane_commands.clean,
)
_group(
    "lane",
    "Lanes",
    "One lane: its checklist, questions and messages.",
    show=lane_commands.show,
    pass_=lane_commands.claim,
    block=lane_commands.block,
    ask=lane_commands.ask,
    plan=lane_commands.plan,
    answer=lane_commands.answer,
    unblock=lane_commands.unblock,
    tell=lane_commands.tell,
)
_group(
    "inbox",
    "Memory",
    "Messages, which stay until they are acknowledged.",
    post=inbox_commands.post,
    list=inbox_commands.list_unread,
    ack=inbox_commands.acknowledge,
    process=inbox_commands.process,
)
_commands(
    app,
    "Operating",
    status=home_commands.status,
    drain=home_commands.drain,
    worker=home_commands.worker,
    reindex=home_commands.reindex,
    flush=home_commands.flush,
    claim=home_commands.claim,
    doctor=check_commands.doctor,
    stress=check_commands.stress,
    home=home_commands.home,
)
_group(
    "dead",
    "Operating",
    "Dead letters: lines that could not be applied.",
    list=dead_commands.list_letters,
    retry=dead_commands.retry,
    drop=dead_commands.drop,
)
_audit = _group(
    "audit",
    "Operating",
    "The audit chains. Alone, it lists the newest events.",
    verify=check_commands.verify,
    accept=check_commands.accept,
)
_audit.callback(invoke_without_command=True, no_args_is_help=False)(with_groups(check_commands.list_events))
