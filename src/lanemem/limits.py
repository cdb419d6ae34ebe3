"""The stated limits on input."""

from lanemem.errors import LanememError

KIB = 1024
MIB = 1024 * KIB

TEXT = 256 * KIB
TITLE = 4 * KIB
QUERY = 16 * KIB
LINE = MIB
# Holds the largest wrap even if JSON escapes each of its characters.
MCP_LINE = 16 * MIB
NESTING = 32
TAGS = 100
PATHS = 100
PATH = KIB
LABEL = 256
CHECKLIST = 16 * MIB
# A runner's message, or a run's JSON file. It holds the largest checklist even if all of that is escaped.
RUN_RECORD = 128 * MIB
SETTINGS_FILE = MIB
WORKSPACE_FILE = 64 * MIB
TRANSCRIPT = 512 * MIB


def size_name(size: int) -> str:
    if size >= MIB:
        return f"{size / MIB:.3g} MiB"
    if size >= KIB:
        return f"{size / KIB:.3g} KiB"
    return f"{size} bytes"


def too_long(what: str, limit: int) -> LanememError:
    return LanememError(f"{what} is over the limit of {size_name(limit)}. Shorten or split it.")


def check_size(what: str, text: str, limit: int) -> None:
    # A character takes at most four bytes, so short texts need no encoding.
    if len(text) * 4 > limit and (len(text) > limit or len(text.encode(errors="replace")) > limit):
        raise too_long(what, limit)
