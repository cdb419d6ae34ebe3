"""Standard output and standard error."""

import io
import json
import os
import sys

from lanemem.text import printable


def set_up_streams() -> None:
    """Programs get UTF-8. A terminal keeps its own encoding, with escapes for what that lacks."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed by the caller, as with `>&-`.
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115 - open until we exit
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_terminal = stream.isatty() and stream.encoding != "ascii"
            encoding = stream.encoding if is_terminal else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def say(text: str = "") -> None:
    sys.stdout.write(printable(text) + "\n")


def say_now(text: str) -> None:
    say(text)
    sys.stdout.flush()


def progress(text: str) -> None:
    sys.stderr.write(printable(text) + "\n")


def notice(text: str) -> None:
    progress(f"lanemem: {text}")


def emit(value: object) -> None:
    encoded = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
    # JSON escapes the ASCII control characters itself, but not U+009B, which also starts a terminal command.
    sys.stdout.buffer.write(encoded.replace(b"\xc2\x9b", b"\\u009b") + b"\n")


def report(as_json: bool, value: object, readable: str) -> None:
    if as_json:
        emit(value)
    else:
        say(readable)


def warn_if_behind(reason: str | None) -> None:
    if reason:
        notice(f"behind, so earlier writes may be missing: {reason}")
