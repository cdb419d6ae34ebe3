"""Files that lanemem writes back, and that other programs append to in encodings of their own.

Such a file may be UTF-16 with UTF-8 at its end, or hold lines in Windows-1252, or zeros that a crash left.
For any other file, use `text.decode`.
"""

import codecs
import os

from lanemem import files, limits

_MARK = "\ufeff"
# A UTF-16 mark in the middle of UTF-8, as `decode_exactly` spells it.
_STRAY_MARK = "\udcff\udcfe"


def encoding_of(data: bytes) -> str:
    """UTF-8, or UTF-16 as PowerShell writes it. Decoded so, a byte order mark is the first character."""
    if data.startswith(codecs.BOM_UTF16_BE):
        return "utf-16-be"
    if data.startswith(codecs.BOM_UTF16_LE):
        return "utf-16-le"
    if len(data) >= 4 and data[0] and data[2] and data[1] == data[3] == 0:
        return "utf-16-le"
    return "utf-8"


def read_exactly(path: str | os.PathLike[str]) -> str:
    """A workspace file with any damage still in it."""
    return decode_exactly(files.read_bytes(path, limits.WORKSPACE_FILE))


def decode_exactly(data: bytes) -> str:
    """For a file that is written back: `encode_as` gives the same bytes, damaged ones too."""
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
    """For a whole file that `text.decode` read: `encode_as`, with the byte order mark that it had."""
    if decode_exactly(original[:4]).startswith(_MARK):
        text = _MARK + text
    return encode_as(original, text)


def mended(line: str) -> str:
    """Make a line of `decode_exactly` readable: as Windows-1252 if it is that, or else without its damage."""
    line = line.replace("\0", "").replace(_STRAY_MARK, "").replace(_MARK, "")
    if line.isascii() or not any("\udc80" <= character <= "\udcff" for character in line):
        return line
    data = line.encode(errors="surrogateescape")
    has_utf8 = not data.decode(errors="ignore").isascii()
    if has_utf8:
        return data.decode("utf-8", "replace")
    return data.decode("cp1252", "replace")
