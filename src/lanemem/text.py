"""Small text helpers: decoding what people save, and keeping text inert in a terminal."""

import codecs
import json

from lanemem.errors import LanememError

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code not in (9, 10)}
_BIDI_OVERRIDES = {code: f"\\u{code:04x}" for code in (0x202D, 0x202E)}
_ESCAPES = _CONTROLS | _BIDI_OVERRIDES
# Unicode's other spaces: no-break, thin, ideographic and so on.
_SPACES = "\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"


def encoding_of(data: bytes) -> str:
    """UTF-8, or UTF-16 as PowerShell writes it. Decoded so, a byte order mark is the first character."""
    if data.startswith(codecs.BOM_UTF16_BE):
        return "utf-16-be"
    is_wide = len(data) >= 4 and data[0] and data[2] and data[1] == data[3] == 0
    return "utf-16-le" if is_wide or data.startswith(codecs.BOM_UTF16_LE) else "utf-8"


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
    """For a file that is written back: `encode_as` gives the same bytes, damaged ones too."""
    encoding = encoding_of(data)
    if encoding == "utf-8":
        return data.decode(encoding, "surrogateescape")
    # Other programs append UTF-8 to such a file. It shows as text that ends on a line break of one byte.
    unit = "\n".encode(encoding)
    end = len(data) if data.endswith(unit) or not data.endswith(b"\n") else data.rfind(unit) + 2
    wide = data[: end - end % 2].decode(encoding, "replace")
    return wide + data[end - end % 2 :].decode("utf-8", "surrogateescape")


def encode_as(original: bytes, text: str) -> bytes:
    encoding = encoding_of(original)
    return text.encode(encoding, "surrogateescape" if encoding == "utf-8" else "replace")


def encode_with_mark(original: bytes, text: str) -> bytes:
    """For a whole file that `decode` read: `encode_as`, with the byte order mark that it had."""
    mark = "\ufeff" * decode_exactly(original[:4]).startswith("\ufeff")
    return encode_as(original, mark + text)


def mended(line: str) -> str:
    """Make a line of `decode_exactly` readable: as Windows-1252 if it is that, or else without its damage."""
    line = line.replace("\0", "").replace("\udcff\udcfe", "").replace("\ufeff", "")
    if line.isascii() or not any("\udc80" <= character <= "\udcff" for character in line):
        return line
    data = line.encode(errors="surrogateescape")
    return data.decode("cp1252" if data.decode(errors="ignore").isascii() else "utf-8", "replace")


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


def indented(text: str) -> str:
    return "\n".join(f"    {line}".rstrip() for line in printable(text).split("\n"))


def one_line(text: str, width: int) -> str:
    line = squeezed(text)
    if len(line) <= width:
        return line
    return line[: width - 3] + "..."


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
