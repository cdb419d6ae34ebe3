"""The plain forms of the hot commands, run without loading typer. Anything else is left to it."""

from __future__ import annotations

from lanemem.identity import PLACE_KEYS, PLACES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WHO = ("agent", "run", "lane", "user", "app")


def _flags(*keys: str) -> dict[str, str]:
    return {f"--{key.replace('_', '-')}": key for key in keys}


# For each command: its options that take a value, and its switches, with their parameters' names.
OPTIONS = {
    "add": (
        _flags("title", "tags", "visibility", "origin", "replaces", *PLACE_KEYS),
        _flags("wait") | {"--json": "as_json"},
    ),
    "recall": (
        _flags("depth", "limit", "kind", "tag", "domain", "since", "until", *PLACES) | {"--from": "author"},
        _flags("no_stale", "explain") | {"--json": "as_json"},
    ),
    "hook": ({}, {}),
}


def run(arguments: list[str]) -> bool:
    """Run the command if it is a plain one, and say whether it was."""
    parsed = _parse(arguments[0], arguments[1:]) if arguments and arguments[0] in OPTIONS else None
    if parsed is None:
        return False
    words, options = parsed
    who = {key: options.pop(key, None) for key in _WHO}
    if arguments[0] == "add" and len(words) >= 2:
        from lanemem.cli.adding import add

        add(who, words[0], words[1:], **options)
        return True
    if arguments[0] == "recall" and words:
        try:
            options["limit"] = int(options["limit"]) if "limit" in options else None
        except ValueError:
            return False
        from lanemem.cli.recalling import recall

        recall(who, words, **options)
        return True
    return False


def hook(arguments: list[str]) -> None:
    """Every form but a plea for help, since a hook exits 0 even when its arguments are wrong."""
    from lanemem.hooks import entry

    words, options = _parse("hook", arguments) or (arguments, {})
    who = {key: options.get(key) for key in _WHO}
    entry.run(who, f"unknown arguments: {' '.join(words)}" if words else None)


def _parse(command: str, arguments: list[str]) -> tuple[list[str], dict[str, Any]] | None:
    valued, switches = OPTIONS[command]
    valued = valued | _flags(*_WHO)
    words: list[str] = []
    options: dict[str, Any] = {}
    rest = iter(arguments)
    for argument in rest:
        name, has_value, value = argument.partition("=")
        if argument == "--":
            words += rest
        elif argument in switches:
            options[switches[argument]] = True
        elif name in valued:
            options[valued[name]] = value if has_value else next(rest, None)
            if options[valued[name]] is None:
                return None
        elif argument == "-h" or (name.startswith("--") and name[2:3].isalpha() and len(name.split()) == 1):
            return None
        else:
            words.append(argument)  # Text may begin with a dash, as in "-Werror fails" or "- item".
    return words, options
