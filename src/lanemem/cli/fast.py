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
        _flags("title", "tags", "visibility", "origin", "replaces", *PLACE_KEYS) | {"--path": "paths"},
        _flags("wait") | {"--json": "as_json", "--global": "is_global"},
    ),
    "recall": (
        _flags("depth", "limit", "kind", "tag", "domain", "since", "until", *PLACES)
        | {"--from": "author", "--path": "paths"},
        _flags("no_stale", "explain") | {"--json": "as_json"},
    ),
    "hook": ({}, {}),
    "drain": ({}, {"--json": "as_json"}),
}


def run(arguments: list[str]) -> bool:
    """Run the command if it is a plain one, and say whether it was."""
    if arguments[:1] == ["import"] and set(arguments[1:]) - {"--json"} == {"--git"}:
        from lanemem.cli.importing import import_

        import_({}, git=True, as_json="--json" in arguments)
        return True
    if arguments[:1] == ["lane"]:
        from lanemem.cli import lane_reports

        return lane_reports.run(arguments[1:])
    if not arguments or arguments[0] not in OPTIONS:
        return False
    command = arguments[0]
    parsed = _parse(command, arguments[1:])
    if parsed is None:
        return False
    words, options = parsed
    who = {key: options.pop(key, None) for key in _WHO}
    if command == "add" and len(words) >= 2:
        from lanemem.cli.adding import add

        add(who, words[0], words[1:], **options)
        return True
    if command == "recall" and words:
        if "limit" in options:
            try:
                options["limit"] = int(options["limit"])
            except ValueError:
                return False  # Typer words the complaint.
        from lanemem.cli.recalling import recall

        recall(who, words, **options)
        return True
    if command == "drain" and not words:
        from lanemem.cli.draining import drain

        drain(who, **options)
        return True
    return False


def hook(arguments: list[str]) -> None:
    """Every form but a plea for help, since a hook exits 0 even when its arguments are wrong."""
    from lanemem.hooks import entry

    words, options = _parse("hook", arguments) or (arguments, {})
    who = {key: options.get(key) for key in _WHO}
    complaint = None
    if words:
        complaint = f"unknown arguments: {' '.join(words)}"
    entry.run(who, complaint)


def _parse(command: str, arguments: list[str]) -> tuple[list[str], dict[str, Any]] | None:
    """The words and the options, or None if an option is unknown or lacks its value."""
    valued, switches = OPTIONS[command]
    valued = valued | _flags(*_WHO)
    words: list[str] = []
    options: dict[str, Any] = {}
    rest = list(arguments)
    while rest:
        argument = rest.pop(0)
        name, has_value, value = argument.partition("=")
        if argument == "--":
            return words + rest, options
        if argument in switches:
            options[switches[argument]] = True
        elif name in valued and (has_value or rest):
            if not has_value:
                value = rest.pop(0)
            if name == "--path":
                options.setdefault("paths", []).append(value)
            else:
                options[valued[name]] = value
        elif argument == "-h" or _looks_like_option(name):
            return None
        else:
            words.append(argument)
    return words, options


def _looks_like_option(word: str) -> bool:
    """Text may begin with a dash too, as in "-Werror fails", "- item" or "--force is unsafe"."""
    return word.startswith("--") and word[2:3].isalpha() and len(word.split()) == 1
