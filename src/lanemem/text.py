"""Small text helpers: decoding what people save, and keeping text inert in a terminal."""

import codecs
import json

from lanemem.errors import LanememError, UsageError

# Stands for a person's words in a suggested command.
PLACEHOLDER = "..."
# For colours, the cursor, links and titles.
TERMINAL_CODES = r"\x1b(?:\[[0-9;:?]*[A-Za-z]|\][^\x1b\a\n]*(?:\a|\x1b\\)|\(B)"

_MARK = "\ufeff"
# A UTF-16 mark in the middle of UTF-8, as `decode_exactly` spells it.
_STRAY_MARK = "\udcff\udcfe"
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code not in (9, 10)}
_BIDI_OVERRIDES = {code: f"\\u{code:04x}" for code in (0x202D, 0x202E)}
_ESCAPES = _CONTROLS | _BIDI_OVERRIDES
# Unicode's other spaces: no-break, thin, ideographic and so on.
_SPACES = "\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
# What clients and editors put into a prompt beside the user's words.
_WRAPPERS = (
    r"(?s)<(hook_context|task-notification|system-reminder|ide_\w+|environment_context|user_instructions"
    r"|local-command-\w+|command-message|command-name)>.*?(?:</\1>|\Z)"
)
# Codex's editor extension lists the open files under the first of these headings.
_EDITOR_CONTEXT, _REQUEST = "# Context from my IDE setup:", "## My request for Codex:"


def encoding_of(data: bytes) -> str:
    """UTF-8, or UTF-16 as PowerShell writes it. Decoded so, a byte order mark is the first character."""
    if data.startswith(codecs.BOM_UTF16_BE):
        return "utf-16-be"
    if data.startswith(codecs.BOM_UTF16_LE):
        return "utf-16-le"
    if len(data) >= 4 and data[0] and data[2] and data[1] == data[3] == 0:
        return "utf-16-le"
    return "utf-8"


def decode(data: bytes, source: str) -> str:
    """A file that a person saved: UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        return data.decode(_encoding_despite_zeros(data) or json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise LanememError(f"{source} is not UTF-8 (line {line}). Save it as UTF-8.") from None


def _encoding_despite_zeros(data: bytes) -> str | None:
    """JSON's rules take any zero at the start for a wider encoding. Text may just have a NUL there."""
    if data.startswith(codecs.BOM_UTF32_LE):
        return "utf-16"
    is_wide = data[1:4:2] == b"\0\0" and 0 not in data[0:4:2]
    if 0 in data[:2] and not is_wide:
        return "utf-8"
    return None


def decode_exactly(data: bytes) -> str:
    """For a file that is written back: `encode_as` gives the same bytes, damaged ones too.

    It may be UTF-16 with UTF-8 at its end, or hold lines in Windows-1252, or zeros that a crash left.
    """
    encoding = encoding_of(data)
    if encoding == "utf-8":
        return data.decode(encoding, "surrogateescape")
    # Other programs append UTF-8 to such a file. It shows as text that ends on a line break of one byte.
    line_break = "\n".encode(encoding)
    end = len(data)
    if data.endswith(b"\n") and not data.endswith(line_break):
        end = data.rfind(line_break) + len(line_break)
    end -= end % 2
    return data[:end].decode(encoding, "replace") + data[end:].decode("utf-8", "surrogateescape")


def encode_as(original: bytes, text: str) -> bytes:
    encoding = encoding_of(original)
    if encoding == "utf-8":
        return text.encode(encoding, "surrogateescape")
    return text.encode(encoding, "replace")


def encode_with_mark(original: bytes, text: str) -> bytes:
    """For a whole file that `decode` read: `encode_as`, with the byte order mark that it had."""
    if decode_exactly(original[:4]).startswith(_MARK):
        text = _MARK + text
    return encode_as(original, text)


def mended(line: str) -> str:
    """Make a line of `decode_exactly` readable: as Windows-1252 if it is that, or else without its damage."""
    line = line.replace("\0", "").replace(_STRAY_MARK, "").replace(_MARK, "")
    if line.isascii() or well_formed(line) == line:  # A damaged byte is spelled as half of a surrogate pair.
        return line
    data = line.encode(errors="surrogateescape")
    has_utf8 = not data.decode(errors="ignore").isascii()
    if has_utf8:
        return data.decode("utf-8", "replace")
    return data.decode("cp1252", "replace")


def squeezed(text: str) -> str:
    return " ".join(text.split())


def with_plain_spaces(text: str) -> str:
    """Every character keeps its place, so what is found in the result can be cut from the original."""
    if not text.isascii():
        for space in _SPACES:
            text = text.replace(space, " ")
    return text


def well_formed(text: str) -> str:
    """Replace halves of surrogate pairs, which JSON can spell but are not characters."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def printable(text: str) -> str:
    """Spell out control characters, so that stored text cannot drive a terminal."""
    return text.replace("\r\n", "\n").translate(_ESCAPES)


def without_colours(text: str) -> str:
    """Take out the codes for a terminal's colours, links and cursor. Each redrawing of a line gets a line."""
    if "\x1b" not in text and "\r" not in text:
        return text
    import re

    text = re.sub(TERMINAL_CODES, "", text)
    return re.sub(r"\r+\n?", "\n", text)


def refuse_placeholder(what: str, text: str) -> None:
    """A suggested command may be pasted as it is."""
    if text.strip() in (PLACEHOLDER, "\u2026"):
        raise UsageError(f"{PLACEHOLDER} only marks the place for {what}. Write your own words there.")


def indented(text: str) -> str:
    return "\n".join(f"    {line}".rstrip() for line in printable(text).split("\n"))


def one_line(text: str, width: int) -> str:
    line = squeezed(text)
    if len(line) <= width:
        return line
    return line[: width - 3] + "..."


def headline(text: str, width: int) -> str:
    """The first line alone, since the details below it would run into it. Dots show that there is more."""
    first, _, rest = text.strip().partition("\n")
    if rest:
        first += " ..."
    return one_line(first, width)


def cut(text: str, size: int) -> str:
    """Keep at most `size` bytes, ending on a whole character."""
    return text[:size].encode(errors="replace")[:size].decode(errors="ignore")


def count(number: int, noun: str, plural: str = "") -> str:
    if number != 1:
        noun = plural or noun + "s"
    return f"{number:,} {noun}"


def fingerprint(text: str) -> str:
    """Tells texts apart, with no defence against forgery. Importing hashlib would slow every hook."""
    import zlib

    data = text.encode(errors="replace")
    return f"{zlib.crc32(data):08x}{zlib.crc32(data[::-1]):08x}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if amount >= 0.1 or amount == round(amount, 2):
        return f"${amount:,.2f}"
    return f"${amount:.3f}"


def without_blocks(text: str) -> str:
    """Take out what lanemem injected, also where a client has escaped the tags or cut the end off."""
    if "lanemem-memory" not in text and "lanemem-owner" not in text:
        return text
    import re

    block = r"(?s)(?:<|&lt;)(lanemem-(?:memory|owner))(?:>|&gt;).*?(?:(?:<|&lt;)/\1(?:>|&gt;)|\Z)"
    return re.sub(block, "", text)


def own_words(prompt: str) -> str:
    """What the user typed, without what the client or a hook put around it."""
    prompt = without_blocks(prompt)
    if "<" in prompt:  # Compiling a pattern is much of a hook's time.
        import re

        prompt = re.sub(_WRAPPERS, "", prompt)
    if prompt.lstrip().startswith(_EDITOR_CONTEXT):
        prompt = prompt.rpartition(_REQUEST)[2]
    return prompt.strip()
