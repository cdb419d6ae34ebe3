"""The full command line: every command, and how `--help` groups them."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

import lanemem
from lanemem.cli import (
    agent_commands,
    check_commands,
    cron_commands,
    data_commands,
    dead_commands,
    home_commands,
    inbox_commands,
    lane_commands,
    lesson_commands,
    loop_commands,
    memory_commands,
    output,
    post_commands,
    run_commands,
    workspace_commands,
    wrap_commands,
)
from lanemem.cli.options import with_groups
from lanemem.errors import UsageError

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


def _group(
    name: str,
    panel: str,
    summary: str,
    alone: Callable[..., None] | None = None,
    /,
    **commands: Callable[..., None],
) -> None:
    """`alone` runs when no subcommand is given."""
    group = typer.Typer(help=summary, **_STYLE)
    _commands(group, None, **commands)
    if alone:
        group.callback(invoke_without_command=True, no_args_is_help=False)(
            _unless_subcommand(with_groups(alone))
        )
    app.add_typer(group, name=name, rich_help_panel=panel)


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


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


_START, _MEMORY, _LANES, _SESSION = "Start here", "Memory", "Lanes", "The main session"
_LEARNING, _AGENTS, _OWNING, _OPERATING = "Learning", "Agents", "Your data", "Operating"

_commands(
    app,
    _START,
    demo=check_commands.demo,
    connect=agent_commands.connect,
    add=memory_commands.add,
    recall=memory_commands.recall,
    mega=run_commands.mega,
    report=run_commands.report,
)
_commands(
    app,
    _MEMORY,
    search=memory_commands.search,
    timeline=memory_commands.timeline,
    context=memory_commands.context,
    show=memory_commands.show,
    verify=memory_commands.verify,
)
_commands(
    app,
    _LANES,
    resume=run_commands.resume,
    stop=run_commands.stop,
    runs=run_commands.list_runs,
    logs=run_commands.logs,
    credit=run_commands.credit,
    clean=run_commands.clean,
)
_group(
    "lane",
    _LANES,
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
_commands(app, _SESSION, init=workspace_commands.init, render=workspace_commands.render)
_group(
    "inbox",
    _SESSION,
    "Messages, which stay until they are acknowledged.",
    post=inbox_commands.post,
    list=inbox_commands.list_unread,
    ack=inbox_commands.acknowledge,
    process=inbox_commands.process,
    wait=inbox_commands.wait,
)
_group(
    "heartbeat",
    _SESSION,
    "One tick: drain, run due jobs, take in files, process the inbox, and say which checks are due.",
    workspace_commands.beat,
    done=workspace_commands.done,
)
_group(
    "cron",
    _SESSION,
    "Scheduled jobs, whose results go to the inbox.",
    add=cron_commands.add,
    list=cron_commands.list_jobs,
    remove=cron_commands.remove,
    run=cron_commands.run,
)
_group(
    "loop",
    _SESSION,
    "Tasks, questions and thoughts that must be closed.",
    open=loop_commands.open_loop,
    list=loop_commands.list_loops,
    surface=loop_commands.surface,
    touch=loop_commands.touch,
    close=loop_commands.close,
    promote=loop_commands.promote,
)
_group(
    "post",
    _SESSION,
    "Posts on other platforms, so that none is made twice.",
    claim=post_commands.claim,
    done=post_commands.posted,
    release=post_commands.release,
    list=post_commands.list_posts,
)
_commands(
    app,
    _LEARNING,
    continuity=wrap_commands.show_continuity,
    topics=lesson_commands.topics,
    outcome=wrap_commands.outcome,
    graph=wrap_commands.graph,
)
_group(
    "wrap",
    _LEARNING,
    "Turn a session's memories into lessons.",
    prepare=wrap_commands.prepare,
    save=wrap_commands.save,
    status=wrap_commands.status,
    cancel=wrap_commands.cancel,
    history=wrap_commands.history,
    diff=wrap_commands.diff,
)
_group(
    "dream",
    _LEARNING,
    "Make lessons of what recurs in all lanes. A worker does this by itself.",
    wrap_commands.dream,
    status=wrap_commands.dream_status,
)
_group(
    "lesson",
    _LEARNING,
    "What is believed, and on what evidence.",
    list=lesson_commands.list_lessons,
    show=lesson_commands.show,
    index=lesson_commands.index,
    place=lesson_commands.place,
    suggest=lesson_commands.suggest,
    feedback=lesson_commands.feedback,
)
_group(
    "skill",
    _LEARNING,
    "Procedures that a person can approve as skills.",
    list=lesson_commands.list_skills,
    approve=lesson_commands.approve,
)
_commands(
    app,
    _AGENTS,
    disconnect=agent_commands.disconnect,
    mcp=agent_commands.mcp,
    hook=agent_commands.hook,
    capture=agent_commands.capture,
)
_commands(
    app,
    _OWNING,
    serve=data_commands.serve,
    stats=data_commands.stats,
    import_=data_commands.import_,
    export=data_commands.export,
    backup=data_commands.backup,
    restore=data_commands.restore,
    forget=data_commands.forget,
    prune=data_commands.prune,
)
_commands(
    app,
    _OPERATING,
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
    _OPERATING,
    "Dead letters: lines that could not be applied.",
    list=dead_commands.list_letters,
    retry=dead_commands.retry,
    drop=dead_commands.drop,
)
_group(
    "audit",
    _OPERATING,
    "The audit chains. Alone, it lists the newest events.",
    check_commands.list_events,
    verify=check_commands.verify,
    accept=check_commands.accept,
)
