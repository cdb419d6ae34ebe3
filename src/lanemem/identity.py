"""Who is acting, and what makes a valid name."""

from __future__ import annotations

from lanemem import limits
from lanemem.errors import UsageError

MAIN = "main"
# The stores of what comes from the repository itself: its commits, and the files in `.agents/memory`.
GIT_LOG = "git-log"
SHARED_FILES = "shared-files"
SCOPE_KEYS = ("run", "lane", "user", "app")
PLACES = ("workspace", "chat", "thread")
PLACE_KEYS = (*PLACES, "workspace_name", "chat_name", "thread_name")
Scope = tuple[str | None, str | None, str | None, str | None]

_NAME_BYTES = 100
_NOT_IN_NAMES = frozenset("/\\#")


class Identity:
    """An agent, the scope that tags its writes, and whether strangers read what it recalls."""

    __slots__ = ("agent", "app", "lane", "run", "shared", "user")

    def __init__(
        self,
        agent: str = MAIN,
        run: str | None = None,
        lane: str | None = None,
        user: str | None = None,
        app: str | None = None,
        shared: bool = False,
    ) -> None:
        self.agent = check_name("agent", agent)
        self.run, self.lane, self.user, self.app = check_scope(run, lane, user, app)
        self.shared = shared

    def tags(self) -> dict[str, str]:
        """The agent and those parts of the scope that are set."""
        tags = {"agent": self.agent}
        for key in SCOPE_KEYS:
            value = getattr(self, key)
            if value is not None:
                tags[key] = value
        return tags


def check_label(what: str, value: object) -> str:
    """Accept a short single line. JSON writers may give a whole number."""
    if isinstance(value, int) and not isinstance(value, bool):
        value = str(value)
    if not isinstance(value, str):
        raise UsageError(f"{what} must be a string.")
    if not value.strip():
        raise UsageError(f"{what} is empty. Give it a value or leave it out.")
    if len(value) > limits.LABEL:
        raise UsageError(f"{what} is over the limit of {limits.LABEL} characters.")
    if not value.isprintable() and any(c < " " or "\ud800" <= c <= "\udfff" for c in value):
        raise UsageError(f"{what} holds a control character or a byte that is not UTF-8. Remove it.")
    return value


def check_scope(run: object, lane: object, user: object, app: object) -> Scope:
    return _if_given("run", run), _if_given("lane", lane), _if_given("user", user), _if_given("app", app)


def _if_given(what: str, value: object) -> str | None:
    if value is None:
        return None
    return check_label(what, value)


def check_name(what: str, value: object) -> str:
    """Accept a label that can be a file's name and the first half of a ref."""
    name = check_label(what, value)
    if name[0] in ".-" or name != name.strip() or not name.isprintable() or _NOT_IN_NAMES & set(name):
        raise UsageError(
            f"{what} {name!r} cannot be a file name. Leave out / \\ and #, a leading dot or dash, "
            "and spaces at the ends."
        )
    if len(name.encode()) > _NAME_BYTES:
        raise UsageError(f"{what} is too long for a file name. Use at most {_NAME_BYTES} bytes.")
    return name


def fold_name(name: str) -> str:
    """The form under which a file system that ignores case, as on macOS, files a name."""
    if name.isascii():
        return name.lower()
    import unicodedata

    return unicodedata.normalize("NFC", name.casefold())


def split_ref(ref: str) -> tuple[str | None, str]:
    agent, mark, memory_id = check_label("ref", ref).strip().rpartition("#")
    if not mark:
        return None, memory_id
    return agent, memory_id
