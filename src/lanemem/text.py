"""Small text helpers: decoding what people save, and keeping text inert in a terminal."""

import codecs

from lanemem.errors import LanememError

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code not in (9, 10)}
_BIDI_OVERRIDES = {code: f"\\u{code:04x}" for code in (0x202D, 0x202E)}
_ESCAPES = _CONTROLS | _BIDI_OVERRIDES


def decode(data: bytes, source: str) -> str:
    """Decode UTF-8, with or without a byte order mark, or UTF-16 as PowerShell writes it."""
    encoding = "utf-8"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif len(data) >= 4 and data[0] and data[2] and data[1] == data[3] == 0:
        encoding = "utf-16-le"
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise LanememError(f"{source} is not UTF-8 (line {line}). Save it as UTF-8.") from None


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


def one_line(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 3] + "..."


def cut(text: str, size: int) -> str:
    """Keep at most `size` bytes, ending on a whole character."""
    return text[:size].encode(errors="replace")[:size].decode(errors="ignore")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def fingerprint(text: str) -> str:
    """Tells texts apart, with no defence against forgery. Importing hashlib would slow every hook."""
    import zlib

    data = text.encode(errors="replace")
    return f"{zlib.crc32(data):08x}{zlib.crc32(data[::-1]):08x}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 0.1 or amount == round(amount, 2) else f"${amount:.3f}"
