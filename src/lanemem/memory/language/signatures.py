"""An error's words without what differs from one occurrence to the next, and whether two errors are one."""

from __future__ import annotations

import re
from functools import cached_property, lru_cache

from lanemem.memory.language import error_lines, words
from lanemem.memory.language.english import STOP_WORDS
from lanemem.text import fingerprint

# Of a signature, only so many characters are compared.
LONGEST = 2000
# Paths, addresses and hashes, line and column numbers, and any other number that is not part of a code.
_VOLATILE = r"(?<!\S)\S{0,300}[/\\]\S*|\b0x[0-9a-fA-F]+|\b[0-9a-f-]{8,}\b|\b\w+\.\w{1,4}:\d+|\b\d+\w{0,2}\b"
_QUOTED = r"""(?<!\w)['"`‘]([^'"`‘’]{0,200})['"`’](?!\w)"""
# Something in quotes, or a word.
_TOKEN = _QUOTED + r"""|([^\s'"`‘’()\[\]{}<>,;=]+)"""
# Found in so many errors that they identify none.
_GENERIC = frozenset(
    """error errors err exception fail fails failed failure fatal test tests assert assertion assertionerror
    true false exit exited code status command run build traceback recent last call warning e make timeout
    core dumped line file""".split()
)
# A path after one of these says where the error was met.
_BEFORE_PLACE = frozenset("in at from by File".split())
_BEFORE_NAME = frozenset("variable method branch class field".split())
_BEFORE_NUMBER = frozenset("port status code http assert errno".split())
_SOURCE_SUFFIXES = tuple(
    ".py .js .jsx .mjs .cjs .ts .tsx .rs .go .java .kt .c .cc .cpp .cs .rb .php .swift .vue .o".split()
)
_OF_SOMETHING_MISSING = ("no such", "not found", "cannot find", "can't open", "not exist", "no rule to")
# Rules of a language or a tool that are broken, and mended, in the same way whatever the thing is called.
_OF_ANY_NAME = tuple(
    """moved value|cannot borrow|cannot move out|does not live long enough|cannot assign twice|
    while borrowed|because it is borrowed|returns a reference to|cannot return reference|unused |never used|
    never read|but unused|but not used|before initialization|before assignment|before being assigned|
    before its declaration|not associated with a value|have been initialized|uninitialized|effectively final|
    non-static |should be declared in a file|already been declared|implicitly has|is possibly |
    has no initializer|returning any|need type annotation|missing a type annotation|missing a return type|
    never awaited|called directly|partially initialized|has no upstream|[rejected]|merge conflict in|
    already checked out|imported module|mutable default|redefinition of unused|may be undefined from|
    discards qualifiers|incompatible default for|
    uses no argument|cannot collect test class""".replace("\n    ", "").split("|")
)
# In these the first name says only who broke the rule. The later ones, such as types, say how.
_OF_ANY_SUBJECT = ("' is of type ", "` doesn't implement ", '" has incompatible type ', "’ marked ‘override’")
# An error's message can run over a few lines, but its words may not be gathered from all over the output.
_WINDOW_LINES = 4


def essence(error: str) -> list[str]:
    """The words by which an error is looked up and ranked."""
    found = dict.fromkeys(words.split(re.sub(_VOLATILE, " ", error)))
    return [word for word in found if word not in STOP_WORDS and word not in ("line", "file")]


def likeness(signature: str, asked: set[str]) -> float:
    """How much of a signature a query holds: 1 for all of it, and 0 for half or less."""
    expected = essence(signature)
    if not expected:
        return 0
    held = sum(word in asked for word in expected)
    return max(2 * held / len(expected) - 1, 0) ** 2


class Tokens:
    """A line as it is compared: whole tokens, without places, counts, times and addresses."""

    def __init__(self, line: str) -> None:
        self.in_order: list[str] = []
        # What tells one error from another of its kind: a quoted name, a file, a port, a status.
        self.particulars: set[str] = set()
        lowered = line.lower()
        self._has_any_name = any(wording in lowered for wording in _OF_ANY_NAME)
        self._misses_something = any(wording in lowered for wording in _OF_SOMETHING_MISSING)
        previous = ""
        line = _in_common_form(line)
        if any(wording in line for wording in _OF_ANY_SUBJECT):
            line = re.sub(_QUOTED, "", line, count=1)
        for found in re.finditer(_TOKEN, line):
            before = line[found.start() - 1 : found.start()]
            is_aside = before == "("
            if before == "=" and previous.startswith("--"):  # The value of an option.
                continue
            if found[2] is None:
                self._add_quoted(found[1], previous)
            else:
                self._add_word(found[2], "in" if is_aside and "/" in found[2] else previous)
            previous = found[0]

    @cached_property
    def telling(self) -> set[str]:
        """Its words in any order. A name such as `app.mail` stays whole."""
        found = set()
        for token in self.in_order:
            if token.isascii():
                found.update(token.lower().split())
            else:
                found.update(words.split(token))
        return (found - _GENERIC - STOP_WORDS) | (found & self.particulars)

    def _add_quoted(self, text: str, previous: str) -> None:
        if self._has_any_name:
            return
        if "/" in text and " " not in text and not text[0].isdigit():
            self._add_path(text, previous)
        else:
            self._add_particular(_without_values(text) or "''")

    def _add_word(self, word: str, previous: str) -> None:
        word = word.rstrip(".:!?").lstrip("*")
        head, _, number = word.rpartition(":")
        if number.isdigit() and head:
            if _is_host(head):
                self._add_particular(number)
        elif word.isdigit():
            is_status = len(word) == 3 and (previous.lower() in _BEFORE_NUMBER or previous.isdigit())
            # A parser that stops at the very first character was given nothing, or another format.
            if is_status or previous == "port" or (previous, word) == ("char", "0"):
                self._add_particular(word)
        elif "/" in word or word.endswith(_SOURCE_SUFFIXES) or ".o:" in word:
            path, _, test = word.partition("::")
            self._add_path(path, previous)
            if test and previous != "In":
                self._add_particular(test)
        elif not self._is_incidental(word, previous):
            self.in_order.append(word)

    def _is_incidental(self, word: str, previous: str) -> bool:
        if not word.strip("-+|&^~") or _is_value(word) or word.startswith((".text", ".bss", ".data")):
            return True
        return self._has_any_name and ("_" in word or previous in _BEFORE_NAME)

    def _add_path(self, path: str, previous: str) -> None:
        """Of a path only its last part, since the rest differs from one checkout to the next."""
        name = path.partition("?")[0].rstrip("/").rpartition("/")[2]
        is_source = name.partition(":")[0].endswith(_SOURCE_SUFFIXES)
        if previous in _BEFORE_PLACE or self._has_any_name or (is_source and not self._misses_something):
            return
        if name.startswith("tmp") or _is_value(name):
            return
        # `./express` is a file of the project, and `express` a package.
        is_relative = path.startswith(("./", "../")) and "." not in name
        self._add_particular(f"./{name}" if is_relative else name)

    def _add_particular(self, token: str) -> None:
        self.in_order.append(token)
        self.particulars.add(token.lower())


@lru_cache(maxsize=512)
def tokens(line: str) -> Tokens:
    return Tokens(line)


def key_of(key_line: str) -> str:
    """The same for each occurrence of an error's message."""
    return fingerprint(" ".join(tokens(key_line.partition("\n")[0]).in_order))


def telling_parts(signature: str) -> tuple[frozenset[str], frozenset[str]]:
    """The words and the particulars by which an error is known again."""
    found = tokens(error_lines.message_of(signature))
    return frozenset(found.telling), frozenset(found.particulars)


def is_telling(key_line: str) -> bool:
    """Whether it says enough to be known again by. `AssertionError` does not, nor a line that is cut."""
    return not key_line.endswith("...") and len(tokens(key_line).telling) > 1


def is_same(first: str, second: str) -> bool:
    """Whether two key lines are of one cause. A detail that one of them lacks may have been cut off."""
    message, _, detail = first.partition("\n")
    other_message, _, other_detail = second.partition("\n")
    if tokens(message).in_order != tokens(other_message).in_order:
        return False
    return not detail or not other_detail or tokens(detail).in_order == tokens(other_detail).in_order


def have_one_cause(first: list[str], second: list[str]) -> bool:
    return any(is_same(one, other) for one in first for other in second)


def is_whole_line(signature: str, line: str) -> bool:
    return is_telling(signature) and is_same(error_lines.message_of(signature), error_lines.message_of(line))


def is_pasted(signature: str) -> bool:
    """Whether its writer copied a tool's line, and did not describe it."""
    return error_lines.is_error(error_lines.message_of(signature.partition("\n")[0]))


def fit(signature: str, lines: list[str]) -> int:
    """How many telling words a written signature shares with an output, or 0 if it is of another error."""
    message = error_lines.message_of(signature)
    is_line = is_pasted(signature)
    if is_line and _lacks_most_words(message, "\n".join(lines)):
        return 0
    expected = tokens(message)
    telling = expected.telling
    if len(telling) < 2 and not (telling and _is_code(signature)):
        return 0
    size = signature.count("\n") + (1 if is_line else _WINDOW_LINES)
    said = [tokens(line).telling for line in lines]
    for place, first in enumerate(said):
        if telling <= first:
            if _is_about_another(expected, lines[place]):
                continue
            return len(telling)
        may_be_wrapped = first & telling and telling <= set().union(*said[place : place + size])
        if may_be_wrapped and _is_wrapped(expected, lines[place : place + size]):
            return len(telling)
    if is_line:
        return 0
    for line in lines:
        shown = tokens(error_lines.message_of(line))
        if _is_quoted_in(signature, shown):
            return len(telling & shown.telling)
    return 0


def is_other_error(signature: str, key_lines: list[str]) -> bool:
    """Whether a signature is plainly of some other error than this one. A description never is."""
    if not is_pasted(signature):
        return False
    written = tokens(error_lines.message_of(signature))
    shown = tokens("\n".join(key_lines))
    return (
        written.telling.isdisjoint(shown.telling)
        or not written.particulars <= shown.telling | shown.particulars
    )


def _lacks_most_words(message: str, text: str) -> bool:
    """Most candidates are ruled out so, which is quicker than taking them apart."""
    lowered = text.lower()
    plain = [word for word in message.lower().split() if word.isalpha() and word.isascii()]
    return 2 * sum([word in lowered for word in plain]) < len(plain)


def _is_about_another(expected: Tokens, line: str) -> bool:
    """Whether a line begins as the signature does, and then names something else in the same place."""
    shown = tokens(error_lines.message_of(line))
    for wanted, said in zip(expected.in_order, shown.in_order, strict=False):
        if wanted != said:
            return wanted.lower() in expected.particulars and said.lower() in shown.particulars
    return False


def _is_wrapped(expected: Tokens, lines: list[str]) -> bool:
    """Whether its words follow one another in these lines, with few others between."""
    said = [token.lower() for line in lines for token in tokens(error_lines.message_of(line)).in_order]
    wanted = [token.lower() for token in expected.in_order]
    for start, token in enumerate(said):
        if token == wanted[0]:
            rest = iter(said[start : start + 2 * len(wanted)])
            if all(word in rest for word in wanted):
                return True
    return False


def _is_quoted_in(signature: str, shown: Tokens) -> bool:
    """Whether a signature is a sentence of its writer's around this line, or around a part of it."""
    expected = tokens(signature)
    for part in expected.particulars:
        quoted = tokens(part).telling
        if " " in part and len(quoted) > 1 and quoted <= shown.telling:
            return True
    is_enough = len(shown.telling) >= max(2, len(expected.telling) / 3)
    return is_enough and shown.telling <= expected.telling and expected.particulars <= shown.particulars


def _is_code(signature: str) -> bool:
    """One word identifies an error only if it is a code such as EADDRINUSE or TS2307, or a test's id."""
    if ".py::" in signature:
        return True
    for word in tokens(signature).in_order:
        if word.isupper() and len(word) > 3 and word.lower() not in _GENERIC:
            return True
    return False


def _in_common_form(line: str) -> str:
    # bash and dash
    line = line.replace(": command not found", ": not found")
    if line.endswith(".sh: Permission denied") and line.count(":") == 1:
        return "script: Permission denied"
    # Python names the class that lacks a method, and the method that lacks `self`.
    if line.startswith("TypeError: Can't instantiate abstract class "):
        return f"TypeError: Can't instantiate abstract class {line.partition(' with')[2]}"
    if line.endswith("() takes 0 positional arguments but 1 was given"):
        return "TypeError: takes no positional arguments but one was given"
    if "`vtable for " in line:
        return line.partition("`vtable for ")[0] + "vtable"
    # pydantic repeats the data that it refuses.
    line = line.partition(", input_value=")[0]
    # JavaScript names the variable that holds the wrong thing.
    if line.startswith("TypeError: ") and line.endswith((" is not a function", " is not iterable")):
        subject, _, fault = line.removeprefix("TypeError: ").partition(" is not ")
        if fault == "a function":
            return f"TypeError: {subject.rpartition('.')[2]} is not a function"
        if " " not in subject:
            return "TypeError: is not iterable"
    # g++ spells out the project's own types after the library's function that refuses them.
    before, found, rest = line.partition(" [with ")
    return before + rest.rpartition("]")[2] if found else line


def _is_host(text: str) -> bool:
    """What stands before a port, and not before a column or the minutes of a time."""
    is_address = text.count(".") == 3 and text.replace(".", "").isdigit()
    return is_address or text.endswith(("localhost", ":", "::1"))


def _is_value(word: str) -> bool:
    """A number, a time, an address or a hash."""
    if word.lstrip("-+#v")[:1].isdigit():
        return True
    return len(word) >= 7 and not word.strip("0123456789abcdef-") and not word.isalpha()


def _without_values(text: str) -> str:
    """Of a date or an amount only the shape, which is what a parser refuses."""
    if text.lstrip("-+$")[:1].isdigit():
        return re.sub(r"\d+", "0", text)
    return "#" if _is_value(text) and text[0] != "v" else text
