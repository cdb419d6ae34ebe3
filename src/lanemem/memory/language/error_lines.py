"""Reading a command's output: which lines say what went wrong, and which only report or mention it.

A key line is an error's message, without the place that it names. Where only a later line tells two such
errors apart, that detail follows on a second line. Every hook after a failure runs this, and compiling
patterns would be much of its time, so most of it is done with string methods.
"""

from __future__ import annotations

import re

from lanemem.text import TERMINAL_CODES

MOST_KEY_LINES = 5
WIDTH = 400

_WHOLE = 32_000
_HEAD = 4000
_TAIL = 12_000
# In the middle of a long output, only what stands around these is read.
_ANCHORS = ("ERROR", "xception", "fatal: ", "panic", ": line ", "not found", "No such file", "*** ")
_MOST_PLACES = 8
_BEFORE_ANCHOR = 600
_AFTER_ANCHOR = 900

_FIRST_LINES = 12
_LAST_LINES = 24
_MOST_SIGNED_LINES = 30
_LINES_OF_ERROR = 4
_MOST_SENTENCES = 12
_WORDS_IN_SENTENCE = 4

_EXCEPTIONS = ("Error", "Exception", "Exit", "Interrupt", "Failure", "Timeout", "Mismatch", "Expired")
_LABELS = frozenset(
    "error|fatal|fatal error|panic|conflict|parse error|runtime error|syntax error|错误|エラー|오류|fehler|"
    "erreur|ошибка".split("|")
)
_SIGNS = tuple(
    "error|fail|fatal|not found|no such|denied|refused|cannot|can't|could not|couldn't|unable to|undefined|"
    "timed out|invalid|unknown|unrecognized|missing|multiple definition|not a |not permitted|illegal|"
    "unexpected|is a directory|already |too many|no space|relocation ".split("|")
)
_CRASHES = ("Segmentation fault", "Bus error", "Floating point exception", "terminate called", "! [re")
_SHELLS = ("sh", "bash", "dash", "zsh")
# What runners put before the message of another program.
_PREFIXES = ("Uncaught ", "Failed: ", "Caused by: ", "→ ", "╰─> ", "[cause]: ", "[ERROR] ")
_NPM = ("npm error", "npm ERR!")
_NPM_FIELDS = tuple(
    "code |path |errno |syscall |command |workspace |location |Lifecycle |A complete".split("|")
)
# These say that something failed, and another line says why.
_VERDICTS = tuple(
    "could not compile|aborting due to|ld returned|subprocess-exited-with-error|metadata-generation-failed|"
    "failed to push some refs|linking with `|linker command failed|test failed, to rerun|compilation failed|"
    "being treated as errors|Waiting for unfinished|not remade because|Failed building wheel|"
    "Could not read from remote|could not apply |ERROR: usage: |Failed to build|command failed|"
    "Command failed|Configuring incomplete|Traceback (most recent call".split("|")
)
# What follows many different errors, and so is all that `tail` may leave of one.
_ADVICE = ("hint: ", "note: ", "help: ", "For more information ")
_CHAINS = ("During handling of the above", "The above exception was the direct")
# Test names, passed or failed, comments, and lines of source or of a diff.
_MENTIONS = ("✓", "✔", "√", "✕", "●", "FAIL ", "PASS ", "ok ", "#", "//", "+", "> ", "| ", "___", "at ")
_OF_SKIPPED_TEST = (" XFAIL", " SKIPPED")
# A file with a line, and perhaps a column: `a.c:1:2: `, `a.ts(1,2): `, `a.ts:1:2 - `, `a.sh: line 3: `.
_PLACE = r"[^\s:(]+(?::\d+(?::\d+)?(?::| -)|\(\d+,\d+\):|:\(\.\S+\):|: (?:-c: |eval: )?(?:line )?\d+:) +"


class Output:
    """What a command printed, as far as errors go."""

    def __init__(self, text: str, folder: str = "") -> None:
        """`folder` is where it ran, whose name differs from one worktree to the next."""
        text = _excerpt(text)
        if folder.count("/") > 1:
            for end in "'\"\n ":
                text = text.replace(folder + end, f".{end}")
        self._lines = []
        for line in text.splitlines():
            is_passed_test = " PASSED" in line and "::" in line
            if not is_passed_test and line.strip():
                self._lines.append(_shortened(line.rstrip()))
        # Where pytest marks the errors, whatever is indented is source code.
        self._has_marks = any(map(_is_marked, self._lines))
        self._places: list[int] = []
        # Whether a tool sums its work up as failed, and whether the last one to sum up says that all passed.
        self.reports_failure = False
        self.reports_success = False
        # The first of the key lines as it was printed.
        self.first_error = ""
        # Whether the key lines have the shape of an error, and are not just complaints.
        self.is_plain = False
        self.key_lines = self._find_key_lines()

    def lines(self) -> list[str]:
        """Those in which an error that is known might stand: the ends, and whatever reads like an error."""
        count = len(self._lines)
        places = {*range(min(_FIRST_LINES, count)), *range(max(count - _LAST_LINES, 0), count)}
        for place in self._places[:_MOST_SIGNED_LINES]:
            places.update(range(place, min(place + _LINES_OF_ERROR, count)))
        if not self.key_lines:
            places.update(self._places_of_sentences())
        found = []
        for place in sorted(places):
            line = self._lines[place]
            is_source = self._has_marks and line.startswith((" ", ">"))
            if not is_source and not _is_mention(line.strip()):
                found.append(line.strip())
        return list(dict.fromkeys(found))

    def has_signs(self) -> bool:
        """Whether any of it could be of a failure."""
        text = "\n".join(self._lines[-_LAST_LINES:])
        return _has_sign(text) or " no " in text or " not " in text

    def causes_of_failure(self) -> list[str]:
        """For a command that surely failed: if no line has the shape of an error, the likeliest."""
        if self.key_lines:
            return self.key_lines
        said = [line for line in self.lines() if line.count(" ") > 1 and not _is_aside(line)]
        for line in said:
            without_paths = " ".join([word for word in line.split() if "/" not in word])
            if _has_sign(without_paths) or " no " in line or " not " in line:
                return [message_of(line)]
        sentences = [line for line in said if _is_sentence(line)] or said
        return [message_of(line) for line in sentences[-1:]]

    def _places_of_sentences(self) -> list[int]:
        """Some errors have no label, and stand out from a listing of files only by being prose."""
        places = [place for place, line in enumerate(self._lines) if _is_sentence(line)]
        return places[-_MOST_SENTENCES:]

    def _find_key_lines(self) -> list[str]:
        plain: list[tuple[int, str]] = []
        complaints: list[tuple[int, str]] = []
        is_chained = False
        for place, line in enumerate(self._lines):
            text = line.strip()
            if text.startswith(_CHAINS):
                is_chained = True
            elif _is_summary(text):
                self._note_summary(line)
            elif text.startswith(("Caused by:", "[cause]:")) and plain:
                root = message_of(text.partition(":")[2].strip() or self._line(place + 1))
                plain[-1] = (plain[-1][0], _with_detail(plain[-1][1], root))
                self._places.append(place)
            elif plain and self._is_of_same_source_line(place, plain[-1][0]):
                self._places.append(place)
            elif error := self._error_at(place):
                if is_chained and plain:
                    error = _with_detail(error, plain.pop()[1].rpartition("\n")[2])
                is_chained = False
                plain.append((place, error))
                self._places.append(place)
                self.reports_success = False
            elif self._is_complaint(line):
                complaints.append((place, message_of(text)))
                self._places.append(place)
                self.reports_success = False
            elif text.endswith("(ignored)") and complaints:
                complaints.pop()
        self.is_plain = bool(plain)
        return self._keep(plain or complaints)

    def _keep(self, found: list[tuple[int, str]]) -> list[str]:
        if found:
            self.first_error = self._line(found[0][0])
        return _distinct([error for _, error in found])

    def _note_summary(self, line: str) -> None:
        text = line.strip()
        if line.startswith(" ") and text.startswith("Traceback"):
            return  # Indented, it is part of a note or of a commit's message.
        counts = text.replace("xfailed", "").replace(" 0 failed", "")
        if " passed" in text and "failed" not in counts and "error" not in text:
            self.reports_success = not self.reports_failure
        else:
            self.reports_failure = True
            self.reports_success = False

    def _is_of_same_source_line(self, place: int, earlier: int) -> bool:
        """A compiler that has lost its way says more about the line, and none of that is a cause."""
        file, _, rest = self._lines[earlier].partition(":")
        number = rest.partition(":")[0]
        return number.isdigit() and self._lines[place].startswith(f"{file}:{number}:")

    def _line(self, place: int) -> str:
        return self._lines[place].strip() if 0 <= place < len(self._lines) else ""

    def _error_at(self, place: int) -> str | None:
        line = self._lines[place]
        text = line.strip()
        if _is_marked(line):
            return self._marked_error(place)
        if text.startswith(_NPM):
            return self._npm_error(place)
        if self._follows_heading(place):
            return message_of(text)
        if (self._has_marks and line.startswith(" ")) or _is_mention(text):
            return None
        if text.startswith("CMake Error"):
            return self._paragraph(place)
        may_have_linters_code = text[1:5].strip("ABCDEFGHIJKLMNOPQRSTUVWXYZ")[:1].isdigit()
        if ":" not in text and not may_have_linters_code:
            return text if text.startswith(_CRASHES) else None
        message = message_of(text)
        is_test = text.startswith(("FAILED ", "ERROR ")) and message != text
        if is_test or is_error(message) or self._ends_traceback(place):
            return _with_detail(message, self._detail(place, message))
        return None

    def _marked_error(self, place: int) -> str | None:
        """Of a run of lines that pytest has marked, the exception, or else the first."""
        if place and _is_marked(self._lines[place - 1]):
            return None
        messages = []
        for line in self._lines[place : place + 12]:
            if not _is_marked(line):
                break
            messages.append(message_of(line))
        if messages[0].startswith("File "):
            return next(filter(is_error, messages), None)
        if len(messages) > 1 and _announces_detail(messages[0]):
            return _with_detail(messages[0], " ".join(messages[1:3]))
        return messages[0] or None

    def _npm_error(self, place: int) -> str | None:
        """npm labels every line of its advice too. The first that is no field says what is wrong."""
        self.reports_failure = True
        message = message_of(self._line(place))
        if not message or message.startswith(_NPM_FIELDS):
            return None
        is_first = not any(self._line(earlier).startswith(_NPM) for earlier in self._places)
        return message if is_first else None

    def _follows_heading(self, place: int) -> bool:
        """pytest, Jest and Rust put the message, of whatever shape, under a line that names the test."""
        heading = self._line(place - 1)
        if heading.startswith("● "):
            return heading != "● Console" and not _is_mention(self._line(place))
        if heading.startswith("___"):
            line = self._lines[place]
            is_frame = line.startswith((" ", "file ", "[", "ImportError while")) or " = " in line
            is_placed = line.partition(".py:")[2][:1].isdigit()
            return not (is_frame or is_placed or _is_mention(line))
        return heading.endswith(":") and " panicked at " in heading

    def _ends_traceback(self, place: int) -> bool:
        name = self._lines[place].partition(":")[0]
        if not name.replace(".", "").isidentifier():
            return False
        return any(self._line(place - back).startswith('File "') for back in (1, 2, 3))

    def _paragraph(self, place: int) -> str:
        """CMake wraps its message, under a line that has only the place."""
        parts = [self._line(place)]
        for line in self._lines[place + 1 : place + 4]:
            if parts[-1].endswith(".") or not line.startswith(" "):
                break
            parts.append(line.strip())
        return " ".join(parts)[:WIDTH]

    def _detail(self, place: int, message: str) -> str:
        following = self._line(place + 1)
        if _announces_detail(message):
            return following if " " in following else ""
        for later in range(place + 1, place + 9):
            line = self._line(later)
            if line.startswith(("symbol:", "reason:")):
                return " ".join(line.split())
            if "^ expected " in line and message.endswith("types"):
                return line.rpartition("^ ")[2]
            if "error" in line:
                break
        return ""

    def _is_complaint(self, line: str) -> bool:
        """A line such as `program: what it cannot do`. It counts only if no line is plainly an error."""
        program, colon, said = line.partition(": ")
        if not colon or " " in program.strip() or _is_mention(line.strip()):
            return False
        if self._has_marks or "warning" in line.lower() or program.lower() in ("hint", "note", "help"):
            return False
        if line.endswith(("(ignored)", ":")) or said.startswith("note: ") or said[:1].isdigit():
            return _is_of_shell(line)
        return said.startswith("*** ") or _is_of_shell(line) or _has_sign(said)


def message_of(line: str) -> str:
    """A line without what a test runner put before it, and without its place in the source."""
    text = line.strip()
    if _is_marked(text):
        text = text[1:].lstrip()
    elif text.startswith(_NPM):
        text = text[len("npm error") :].lstrip()
    elif text.startswith(("FAILED ", "ERROR ")) and " - " in text and ".py" in text:
        text = text.partition(" - ")[2]
    elif text.startswith("Exception in thread "):
        text = text.partition('" ')[2]
    elif ".py::" in text.partition(": ")[0] and ': in "' in text:
        text = text.partition(": ")[2]
    if ":" in text and (place := re.match(_PLACE, text)):
        text = text[place.end() :]
    program, _, said = text.partition(": ")
    if program.rpartition("/")[2] in _SHELLS:
        text = said
    for prefix in _PREFIXES:
        text = text.removeprefix(prefix)
    return text.replace("AssertionError: assert ", "assert ")


def is_error(message: str) -> bool:
    """Whether it begins as an error does: with an exception's name, a label or a linter's code."""
    head, colon, said = message.partition(": ")
    name = head.partition(" [")[0]
    if colon and name.replace(".", "").replace("$", "").isidentifier():
        module, _, last = name.rpartition(".")
        is_class = last[:1].isupper() and not last.isupper()
        if is_class and (last.endswith(_EXCEPTIONS) or (module.islower() and "Warning" not in last)):
            return True
    label = head.lower().partition("[")[0].partition(" (")[0].partition(" near line")[0]
    if colon and (label in _LABELS or label.startswith("error ts")):
        return not said.startswith(("str =", "Exception ="))
    if colon and " " not in head and said.startswith(("error: ", "fatal error: ", "fatal: ")):
        return True
    first_word, _, rest = message.partition(" ")
    return _is_linters_code(first_word) and " " in rest


def _is_linters_code(word: str) -> bool:
    """Such as F401 or TS2307."""
    letters = word.rstrip("0123456789")
    digits = len(word) - len(letters)
    return letters.isalpha() and letters.isupper() and len(letters) < 6 and digits in (3, 4)


def _excerpt(text: str) -> str:
    """The whole of it, or else its ends and what surrounds a sign of an error. Without colours."""
    if len(text) > _WHOLE:
        text = "\n".join(_whole_lines(text, start, end) for start, end in _spans(text))
    if "\x1b" in text:
        text = re.sub(TERMINAL_CODES, "", text)
    return text


def _spans(text: str) -> list[tuple[int, int]]:
    end = len(text) - _TAIL
    places = []
    # Not every "rror": a file or a test that is named after one would use up the places.
    errors = re.compile(r"rror[:\[ \x1b]")
    for number, found in enumerate(errors.finditer(text, _HEAD, end)):
        if number == 2 * _MOST_PLACES:
            break
        places.append(found.start())
    for anchor in _ANCHORS:
        place = text.find(anchor, _HEAD, end)
        if place >= 0:
            places += [place, text.rfind(anchor, _HEAD, end)]
    around = [(at - _BEFORE_ANCHOR, at + _AFTER_ANCHOR) for at in places]
    spans = [(0, _HEAD)]
    for start, stop in sorted([*around, (end, len(text))]):
        if start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(stop, spans[-1][1]))
        else:
            spans.append((start, stop))
    return spans


def _whole_lines(text: str, start: int, end: int) -> str:
    """Half a line could read as another error, or hold half a secret."""
    part = text[start:end]
    if start:
        part = part.partition("\n")[2]
    if end < len(text):
        part = part.rpartition("\n")[0]
    return part


def _shortened(line: str) -> str:
    """At a space, since part of a secret may not be known for one."""
    return line if len(line) <= WIDTH else line[:WIDTH].rpartition(" ")[0]


def _is_marked(line: str) -> bool:
    if line.endswith("%]"):  # pytest's progress, where an E stands for a test.
        return False
    return line == "E" or line.startswith("E  ") or (line.startswith("E ") and "Error" in line)


def _is_mention(text: str) -> bool:
    if text.startswith(_MENTIONS) or ("::" in text and any(word in text for word in _OF_SKIPPED_TEST)):
        return True
    first, _, rest = text.partition(" ")
    if first.rstrip("|").isdigit():  # The number of a line of source.
        return first.endswith("|") or rest.lstrip().startswith(("|", "+", "-"))
    if first.startswith("["):  # git, on a commit: [main 1a2b3c4] The subject
        first = rest.partition("] ")[0].rpartition(" ")[2]
    is_commit = 7 <= len(first) <= 40 and not first.strip("0123456789abcdef")
    return is_commit or text.endswith("... ok") or (text.startswith("× ") and text.endswith("ms"))


def _is_summary(text: str) -> bool:
    """Whether it gives a result, such as `2 failed, 5 passed`, and no reason."""
    if text.startswith(("make", "gmake")) and "*** [" in text:
        return True
    if text.startswith("Found ") and " error" in text:
        return not text.startswith("Found 0") and " 0 remaining" not in text
    if text.startswith("Exit code "):
        return text[10:].isdigit() and text != "Exit code 0"
    if text.startswith("Node.js v"):  # Its last word after an exception that nothing caught.
        return True
    if not ("ed" in text or "rror" in text or "ould not" in text or text.startswith(("E", "T"))):
        return False  # This is quicker than what follows.
    for verdict in _VERDICTS:
        if verdict in text:
            return True
    words = text.strip("=! ").replace(",", " ").replace(";", " ").split()
    if words[:1] in (["Tests:"], ["Tests"]) or words[:2] in (["Test", "Suites:"], ["Test", "Files"]):
        return True
    if words[:2] == ["test", "result:"]:
        return True
    return len(words) > 1 and words[0].isdigit() and words[1] in ("passed", "failed", "error", "errors")


def _is_aside(text: str) -> bool:
    return _is_summary(text) or text.startswith(_ADVICE)


def _is_sentence(line: str) -> bool:
    return sum(map(str.isalpha, line.split())) >= _WORDS_IN_SENTENCE


def _is_of_shell(line: str) -> bool:
    program, _, said = line.partition(": ")
    is_shell = program.rpartition("/")[2] in _SHELLS or program.endswith(".sh")
    return said.startswith("line ") or (is_shell and said[:1].isdigit())


def _has_sign(text: str) -> bool:
    lowered = text.lower()
    return any(sign in lowered for sign in _SIGNS)


def _announces_detail(message: str) -> bool:
    return message.endswith((":", "matches this call.")) or " validation error" in message


def _with_detail(error: str, detail: str) -> str:
    message = error.partition("\n")[0]
    return f"{message}\n{detail}" if detail else error


def _distinct(errors: list[str]) -> list[str]:
    """A summary repeats a message, and may cut it short."""
    kept: list[str] = []
    for error in errors:
        start = error.removesuffix("...")
        if not any(known.startswith(start) for known in kept):
            kept.append(error)
            if len(kept) == MOST_KEY_LINES:
                break
    return kept
