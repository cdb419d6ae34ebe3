"""Print docs/reference.md, from the command line's own help and from configs/config.toml."""

import re
from pathlib import Path

import typer

from lanemem.cli.app import build
from lanemem.config import variable

ROOT = Path(__file__).parent.parent
SHARED = ("Identity", "Selection", "Filters", "Place")

INTRODUCTION = """# Reference

`make reference` writes this page from the commands' help and [configs/config.toml](../configs/config.toml).

- A command that reports takes `--json`, and then prints one JSON value.
  `export` and `worker` print one a line.
- Logs and errors go to standard error.
- The exit code is 0 for done (also when nothing is found), 1 for failed or refused, 2 for wrong usage,
  and 3 for a paused run.
- The [identity](#identity) flags follow the command.
- `lanemem --install-completion` sets up the shell's completion, and `--version` prints the version.
  `NO_COLOR` turns colour off.
"""


def commands(group=None, path=()):
    """Each thing that can be run, as its words and its command."""
    for name, command in (group or typer.main.get_command(build())).commands.items():
        is_group = hasattr(command, "commands")
        if not is_group or command.invoke_without_command:
            yield (*path, name), command
        if is_group:
            yield from commands(command, (*path, name))


def _cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def _argument(parameter):
    name = (parameter.metavar or parameter.name).upper()
    name += "..." if parameter.nargs == -1 and "..." not in name else ""
    return name if parameter.required or "[" in name else f"[{name}]"


def _row(parameter):
    if parameter.param_type_name == "argument":
        return f"| `{_cell(_argument(parameter))}` | {_cell(parameter.help or '')} |"
    flags = ", ".join(f"`{flag}`" for flag in (*parameter.opts, *parameter.secondary_opts))
    has_default = not parameter.is_flag and parameter.default not in (None, "", 0)
    notes = " Required." * parameter.required + f" Default: {parameter.default}." * has_default
    return f"| {flags} | {_cell((parameter.help or '') + notes)} |"


def _table(parameters):
    return "\n".join(["| Argument or option | Meaning |", "|---|---|", *map(_row, parameters), ""])


def _command(words, command):
    arguments = [_argument(p) for p in command.params if p.param_type_name == "argument"]
    panels = {parameter.rich_help_panel for parameter in command.params}
    shared = "".join(
        f" Takes the [{name.lower()}](#{name.lower()}) options." for name in SHARED[1:] if name in panels
    )
    own = [p for p in command.params if p.help and p.rich_help_panel not in SHARED and "--json" not in p.opts]
    yield f"### {' '.join(words)}\n"
    yield f"`{' '.join(['lanemem', *words, *arguments])}`: {' '.join(command.help.split())}{shared}\n"
    if own:
        yield _table(own)


def _shared():
    for name in SHARED:
        options = {
            p.name: p for _, command in commands() for p in command.params if p.rich_help_panel == name
        }
        yield f"### {name}\n\n{_table(options.values())}"


def _settings():
    yield "| Key | Variable | Default | Meaning |\n|---|---|---|---|"
    table, meaning, was_comment = "", "", False
    for line in (ROOT / "configs/config.toml").read_text().split("\n\n", 1)[1].splitlines():
        if is_comment := line.startswith("# "):
            meaning = f"{meaning} {line[2:]}" if was_comment else line[2:]
        elif heading := re.fullmatch(r"\[(\w+)\]", line):
            table = f"{heading[1]}."
            if was_comment:
                yield f"| `{heading[1]}` | `{variable(heading[1])}` | | {_cell(meaning)} |"
        elif setting := re.fullmatch(r"(#: )?(\w+) = (.*)", line):
            key, default = table + setting[2], "" if setting[1] else f"`{setting[3]}`"
            yield (f"| `{key}` | `{variable(key)}` | {default} | {_cell(meaning)} |")
        was_comment = is_comment


def reference():
    top, panels = typer.main.get_command(build()).commands, {}
    for words, command in commands():
        panels.setdefault(top[words[0]].rich_help_panel, []).extend(_command(words, command))
    parts = [INTRODUCTION, *(f"## {panel}\n\n" + "\n".join(lines) for panel, lines in panels.items())]
    return "\n".join([*parts, "## Shared options\n", *_shared(), "## Settings\n", *_settings(), ""])


if __name__ == "__main__":
    print(reference(), end="")
