"""A shell command as its steps: which of them do something, which only read, and which write a file."""

from __future__ import annotations

import re

from lanemem.redaction import redact
from lanemem.text import fingerprint, one_line, printable

_LONGEST = 8000
_LONGEST_SHOWN = 200
# A redirection, a word with its quotes, or what parts two commands.
_TOKEN = r"""\d?>&[\d-]|[\d&]?>>?|<+|(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"|;&()<>\\])+|[|&]+|[;\n()]"""
# What these print is a file, or memory, however much it looks like an error.
_PRINTERS = frozenset(
    "cat sed rg grep egrep head tail less awk diff nl cut sort uniq jq tee bat man pydoc gh lanemem".split()
)
_IDLE = frozenset(
    """wc find ls cd pwd echo printf true false : sleep which type file stat tree ps date test [ [[ printenv
    whoami du df set exit""".split()
)
_READING_GIT = frozenset("diff show log grep blame status ls-files rev-parse reflog".split())
_EXPLAINING = frozenset("--help --explain --version".split())
_WRAPPERS = frozenset("sudo env time timeout uv uvx poetry pipx run npx exec do then if".split())
_HAVE_VERBS = frozenset(
    "git make npm pnpm yarn cargo go docker pip python python3 mvn gradle kubectl ruff".split()
)
_SHELLS = ("sh", "bash", "zsh")
_INTERPRETERS = ("python", "node", "perl", "ruby")
# They prepare for the command that follows them.
_SETTING_UP = frozenset(
    """install ci sync add source . export unset mkdir cp mv rm ln touch chmod kill pkill venv""".split()
)
# Running one of these mends nothing.
_CHECKING = frozenset(
    """pytest unittest jest vitest mypy tsc eslint flake8 pylint test check lint clippy vet list show freeze
    ls view curl commit""".split()
)
_OF_OUTPUT = (
    "--tb",
    "--color",
    "--colour",
    "--no-color",
    "--quiet",
    "--verbose",
    "--pretty",
    "-fdiagnostics",
)
_OF_DISPLAY = ("NO_COLOR=", "FORCE_COLOR=", "CI=", "TERM=", "COLUMNS=")


class Step:
    """One simple command."""

    def __init__(self, follows_pipe: bool) -> None:
        self.follows_pipe = follows_pipe
        # As they were typed, with their quotes. What is redirected is not among them.
        self.words: list[str] = []
        # The files that its input and its output are redirected to.
        self.reads: list[str] = []
        self.writes: list[str] = []

    @property
    def call(self) -> list[str]:
        """The program and its arguments, without variables and whatever starts it."""
        words = list(self.words)
        while words and ("=" in words[0] or words[0] in _WRAPPERS or words[0][0] in "-0123456789"):
            del words[0]
        if words[1:2] == ["-m"] and "python" in words[0]:
            del words[:2]
        if words:
            words[0] = unquoted(words[0]).rpartition("/")[2]
        return words

    @property
    def name(self) -> str:
        return "".join(self.call[:1])

    @property
    def verb(self) -> str:
        if self.name not in _HAVE_VERBS:
            return ""
        for word in self.call[1:]:
            if word != "run" and not word.startswith("-"):
                is_plain = word[0].islower() and word.translate(dict.fromkeys(b"_.:-")).isalnum()
                return word if is_plain and len(word) <= 25 else ""
        return ""

    @property
    def program(self) -> str:
        """With its verb, if it has such. Other arguments may be a private note or a password."""
        is_plain = len(self.name) <= 40 and self.name.translate(dict.fromkeys(b"_.+-")).isalnum()
        return f"{self.name} {self.verb}".strip() if is_plain else ""

    @property
    def prints_text(self) -> bool:
        if self.name == "git":
            return self.verb in _READING_GIT
        return self.name in _PRINTERS or self.verb == "rule" or not _EXPLAINING.isdisjoint(self.words)

    @property
    def only_reads(self) -> bool:
        """Or else writes the text that it is given, which `edited_files` then names."""
        return self.prints_text or self.name in _IDLE or not self.name

    @property
    def fails(self) -> bool:
        """As a script does after it has printed its own error."""
        return self.name == "false" or (self.name == "exit" and self.call[1:] not in ([], ["0"]))

    @property
    def sets_up(self) -> bool:
        return (self.verb or self.name) in _SETTING_UP

    @property
    def may_mend(self) -> bool:
        if (self.name, self.verb) == ("git", "add"):
            return False
        is_told_to = any(word.startswith(("--fix", "--write", "--update", "-u")) for word in self.call)
        return is_told_to or (self.verb or self.name) not in _CHECKING

    @property
    def has_script(self) -> bool:
        """Whether its arguments are a program, which may hold anything."""
        if self.name.startswith(_INTERPRETERS):
            return any(word in ("-", "-c") or (word[0] == "-" and word[-1] == "e") for word in self.call[1:])
        return self.name in ("apply_patch", "patch", "ed")

    @property
    def edited_files(self) -> list[str]:
        """Some of them may be no file, such as the script of `sed`."""
        arguments = [unquoted(word) for word in self.call[1:] if not word.startswith("-")]
        is_in_place = any(word.startswith(("-i", "-pi", "--in-place")) for word in self.call)
        if self.name == "tee" or (self.name in ("sed", "perl") and is_in_place):
            return arguments + self.writes
        return self.writes if self.only_reads else []

    @property
    def shown(self) -> str:
        """As a fix names it: masked, and without a script."""
        words = [*self.words, *(f"< {name}" for name in self.reads)]
        if self.has_script:
            words = [self.name, "(a script)"]
        return printable(one_line(redact(" ".join(words)), _LONGEST_SHOWN))

    def key(self, folder: str) -> str:
        """The same for a command that is run again, however much it is told to print."""
        return fingerprint(repr((folder, _essential(self.call), self.reads)))

    def typed_key(self) -> str:
        """This one differs also if it is started in another way, or with other variables."""
        words = self.words
        while words[:1] in (["time"], ["timeout"]) or (words and words[0][0].isdigit()):
            words = words[1:]
        return fingerprint(repr((_essential(words), self.reads)))


def steps(command: str) -> list[Step]:
    found = []
    for step in _parsed(command):
        if step.name in _SHELLS and len(step.call) == 3 and step.call[1] in ("-c", "-lc", "-ec"):
            found += steps(unquoted(step.call[2]))
        elif step.words and not step.words[0].startswith("#") and step.words[0] not in ("done", "fi"):
            found.append(step)
    return found


def _parsed(command: str) -> list[Step]:
    found = [Step(follows_pipe=False)]
    tokens = iter(re.findall(_TOKEN, _without_documents(command[:_LONGEST].replace("\\\n", " "))))
    for token in tokens:
        if token.startswith("<"):
            source = next(tokens, "")
            if token == "<":
                found[-1].reads.append(source)
        elif token.endswith(">"):
            target = unquoted(next(tokens, ""))
            if not target.startswith("/dev/"):
                found[-1].writes.append(target)
        elif token[0] in "|&;\n()":
            found.append(Step(follows_pipe=token in ("|", "|&")))
        elif ">&" not in token[:3]:
            found[-1].words.append(token)
    return found


def unquoted(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"":
        return word[1:-1]
    return word


def _without_documents(command: str) -> str:
    """The lines of a here-document are no commands."""
    if "<<" not in command:
        return command
    kept = []
    end = None
    for line in command.split("\n"):
        if end is None:
            kept.append(line)
            if "<<" in line and "<<<" not in line:
                end = "".join(line.partition("<<")[2].split()[:1]).strip("-'\"\\)") or None
        elif line.strip() == end:
            end = None
    return "\n".join(kept)


def _essential(words: list[str]) -> list[str]:
    kept: list[str] = []
    previous = ""
    for word in words:
        is_verbosity = word.startswith("-") and len(word) > 1 and not word[1:].strip("qvxs")
        is_value = previous in ("--color", "--tb") or (previous in ("-m", "-am", "-qm") and "commit" in kept)
        if not (is_verbosity or is_value or word.startswith((*_OF_OUTPUT, *_OF_DISPLAY))):
            kept.append(word)
        previous = word
    return kept
