"""What a path says about an edit: the area of the project, and how much may depend on it."""

from lanemem.memory.language.words import parts

# The first that fits wins. Each has its words, its file types and its impact.
_AREAS = (
    ("tests", "test tests spec specs fixtures conftest mock mocks snapshots", "snap", 0.3),
    ("docs", "docs doc readme changelog license", "md rst txt adoc", 0.3),
    ("security", "auth security permission permissions crypto oauth login secrets", "pem", 0.8),
    ("data", "migration migrations schema schemas models db database", "sql prisma", 0.75),
    ("build", "dockerfile makefile workflows ci deploy pyproject package cargo requirements", "tf lock", 0.7),
    ("config", "config configs settings env", "toml yaml yml ini cfg", 0.65),
    ("api", "api routes router handlers middleware cli endpoints", "proto graphql", 0.65),
    ("frontend", "frontend ui components templates", "css scss html jsx tsx vue svelte", 0.5),
)
_OTHER = ("code", 0.5)
_MONEY = frozenset(("payment", "payments", "billing"))


def assess(path: str) -> tuple[str, float]:
    """Whole words count, so `author` is not `auth`."""
    words, suffix = set(parts(path)), path.rpartition(".")[2].lower()
    if "requirements" in words:
        suffix = ""
    area, impact = next(
        (
            (area, impact)
            for area, names, suffixes, impact in _AREAS
            if not words.isdisjoint(names.split()) or suffix in suffixes.split()
        ),
        _OTHER,
    )
    return area, round(impact + 0.15 * (impact >= 0.5 and not _MONEY.isdisjoint(words)), 2)
