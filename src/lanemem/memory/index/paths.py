"""Which files each memory is about, and the keys by which a file's memories are found."""

import json
import os
from functools import lru_cache

from lanemem import file_paths, files, limits
from lanemem.home import Home
from lanemem.memory.language import words

# Begins the key of a file that a text names without saying where it is, as in "see rates.py".
_ANYWHERE = "*/"
# So many files have these names that one alone means none of them.
_COMMON_NAMES = ("__init__", "index", "main", "mod", "lib", "utils", "types", "readme", "package", "conftest")
_MOST_WITH_WORDS = 20
_to_json = json.JSONEncoder(ensure_ascii=False).encode
# A history names the same files again and again.
_tidied = lru_cache(maxsize=16_384)(file_paths.tidied)


def of_memory(title: str, text: str, details: str | None, extra: str | None) -> tuple[list[str], list[str]]:
    """A stored memory's paths and their keys: those that its writer gave, or else those that it names.

    Given paths are stored among the extra fields, where every release keeps and exports them.
    """
    if extra and '"paths"' in extra and (given := _given(json.loads(extra).get("paths"))):
        return given, given
    named = file_paths.named_in(f"{title}\n{text}" if title else text)
    if not named and not details:
        return [], []
    paths = _marked(details)
    keys = list(paths)
    for path in named:
        if any(known == path or known.endswith(f"/{path}") for known in paths):
            continue
        paths.append(path)
        if path.partition(".")[0].lower() in _COMMON_NAMES:
            keys.append(path)
        else:
            keys.append(_ANYWHERE + path)
    return paths, keys


def keys_for(path: str) -> list[str]:
    """The keys of the memories that are about a file."""
    keys = [path]
    parts = path.split("/")
    for start in range(len(parts)):
        keys.append(_ANYWHERE + "/".join(parts[start:]))
    return keys


def may_have_memories(paths: list[str], home: Home) -> bool:
    """A glance at an index that is known to be up to date. It spares most hooks the imports of a read."""
    if not paths or not os.path.exists(home.index):
        return False
    import _sqlite3 as sqlite3  # The driver alone: the modules around it would add a fifth to the hook.

    keys = []
    for path in paths:
        keys += keys_for(path)
    sql = f"SELECT 1 FROM files WHERE key IN ({', '.join('?' * len(keys))}) AND doc NOT IN quiet LIMIT 1"
    try:
        connection = sqlite3.connect(files.read_only_uri(home.index), uri=True)
        try:
            return connection.execute(sql, keys).fetchone() is not None
        finally:
            connection.close()
    except sqlite3.Error:  # A whole read will mend the index, or say what is wrong.
        return True


def words_of(paths: list[str]) -> str:
    """For the index: each word once, without the files' endings."""
    found: list[str] = []
    for path in paths[:_MOST_WITH_WORDS]:
        found += _words_of_path(path)
    return " ".join(dict.fromkeys(found))


@lru_cache(maxsize=16_384)
def _words_of_path(path: str) -> list[str]:
    return words.split(path.rpartition(".")[0] or path)


def joined(paths: list[str]) -> str | None:
    """As the index keeps them."""
    return _to_json(paths) if paths else None


def split(listed: str | None) -> list[str]:
    return json.loads(listed) if listed else []


def _given(value: object) -> list[str]:
    """Any program may have written the field, so what is no path is passed over."""
    if not isinstance(value, list):
        value = [value]
    paths: list[str] = []
    for one in value[: limits.PATHS]:
        if isinstance(one, str) and len(one) <= limits.PATH:
            path = _tidied(one)
            if path and path not in paths:
                paths.append(path)
    return paths


def _marked(details: str | None) -> list[str]:
    """The files and symbols that the writer found in its checkout."""
    paths: list[str] = []
    for name in json.loads(details or "{}").get("code_marks") or ():
        path = name.partition("::")[0]
        if path not in paths:
            paths.append(path)
    return paths
