"""What the actions between a failure and a pass amount to, and whether that is a fix at all."""

from __future__ import annotations

import re

from lanemem.access import failures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.access.failures import Action
    from lanemem.memory.hits import SolvedError

_MOST_FILES = 20
_MOST_COMMANDS = 5
_MOST_DIFF_LINES = 12
_MOST_FILES_IN_DIFF = 3
_CODE = tuple(
    """.py .js .jsx .mjs .cjs .ts .tsx .rs .go .java .kt .c .h .cc .cpp .hpp .cs .rb .php .swift .vue .sh
    .html .css""".split()
)
# How a test says that the code gives another answer than it should.
_EXPECTATIONS = ("assert", "expect(", "expected", "did not raise", "error: expect(", "org.opentest4j")
_STUBS = ("notimplemented", "not implemented", "not yet implemented", "unimplemented", "todo")
_LACKS = tuple(
    """no module named|cannot import|no attribute|not have the attribute|not defined|undefined|undeclared|
    not declared|implicit declaration|is not a function|is not a constructor|cannot find|can't open|
    not found|no such file|does not exist|unresolved|failed to resolve|failed to load|no method named|
    no field|no member|no exported member|not provide an export|unexpected keyword|positional argument|
    invalid choice|unrecognized arguments""".replace("\n    ", "").split("|")
)


def solved(key_lines: list[str], passed: list[str], actions: list[Action]) -> SolvedError:
    """The latest changes come first, since they are the ones that made the difference."""
    result = failures.nothing_done(key_lines)
    result["passed"] = passed
    diffs = _net_changes(actions)
    commands = [action["command"] for action in actions if action["command"]]
    # Another way to start the failing command is the fix only if nothing else was done.
    others = [command for command in commands if command not in passed or "=" in command.split()[0]]
    if diffs or others:
        commands = others
    result["ran"] = list(dict.fromkeys(commands))[-_MOST_COMMANDS:]
    result["changed"] = list(diffs)[:_MOST_FILES]
    shown = [path for path in diffs if diffs[path]][:_MOST_FILES_IN_DIFF]
    for path in shown:
        if len(diffs) > 1:
            result["diff"].append(f"In {path}:")
        result["diff"] += _shortened(diffs[path], _MOST_DIFF_LINES // len(shown))
    return result


def was_anything_done(actions: list[Action]) -> bool:
    return bool(_net_changes(actions)) or any(action["command"] for action in actions)


def _net_changes(actions: list[Action]) -> dict[str, list[str]]:
    """Each file's diff without what was tried and taken back, the latest file first."""
    by_path: dict[str, list[Action]] = {}
    for action in actions:
        if action["path"]:
            by_path[action["path"]] = [*by_path.pop(action["path"], []), action]
    diffs = {}
    for path, edits in reversed(by_path.items()):
        if edits[0]["before"] == edits[-1]["after"] and not edits[0]["is_new"]:
            continue
        lines: list[str] = []
        for edit in edits:
            earlier = lines
            lines = []
            for line in edit["diff"]:
                opposite = ("-" if line[0] == "+" else "+") + line[1:]
                if opposite in earlier:
                    earlier.remove(opposite)
                elif line not in earlier:
                    lines.append(line)
            lines += earlier
        diffs[path] = lines
    return diffs


def causes_mended(key_lines: list[str], passed: list[str], actions: list[Action]) -> list[str]:
    """The key lines that are no ordinary failure of a feature that had yet to be written."""
    changed = _net_changes(actions)
    if len(changed) > _MOST_FILES and not any(action["command"] for action in actions):
        return []
    has_new_code = any(path.endswith(_CODE) for path in changed)
    written = _names_written(actions, " ".join(passed))
    mended = []
    for line in key_lines:
        lowered = line.lower()
        if lowered.startswith(_EXPECTATIONS) or any(word in lowered[:40] for word in _STUBS):
            is_feature = has_new_code
        else:
            names = set(re.findall(r"[\w-]+", _what_lacks(line)))
            is_feature = any(words in lowered for words in _LACKS) and not written.isdisjoint(names)
        if not is_feature:
            mended.append(line)
    return mended


def _names_written(actions: list[Action], command: str) -> set[str]:
    names = set()
    for action in actions:
        names.update(action["defines"])
        path = action["path"] or ""
        if action["is_new"] and (path.endswith(_CODE) or path in command):
            *folders, file = path.split("/")
            stem = file.partition(".")[0]
            names.add(stem)
            if stem in ("__init__", "index", "mod"):
                names.update(folders[-1:])
    return names


def _what_lacks(line: str) -> str:
    """Without the file or module in which it was looked for, whose name the change may have too."""
    return line.partition(" from ")[0].replace("--", " ")


def _shortened(diff: list[str], most: int) -> list[str]:
    if len(diff) <= most:
        return diff
    removed = [line for line in diff if line[0] == "-"][: most // 3]
    added = [line for line in diff if line[0] == "+"][: most - len(removed) - 1]
    return [*removed, *added, "..."]
