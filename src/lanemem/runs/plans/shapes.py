"""Finding the features in a checklist, whatever its shape."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from lanemem import limits
from lanemem.errors import LanememError
from lanemem.json_text import Path
from lanemem.runs.plans import left_out
from lanemem.text import well_formed

Item = dict[str, Any]

FLAG_KEYS = ("passes", "passing", "passed", "pass", "complete", "completed", "done", "implemented")
STATUS_KEYS = ("status", "state")
PASSING_WORDS = ("done", "complete", "completed", "pass", "passed", "passing", "true")

_TEXT_KEYS = ("description", "title", "name", "feature", "summary", "task", "story", "text")
_DEPENDENCY_KEYS = ("depends_on", "dependsOn", "dependencies", "after", "blocked_by", "blockedBy")
BLOCKER_KEYS = ("blocker", "blocked_reason", "blockedReason", "blocked")
NO_BLOCKER = ("none", "no", "false", "null", "n/a", "")
# In order of preference. An item that holds one of the first group is a heading, not a feature.
_FEATURE_LISTS = ("features", "userstories", "stories", "featurelist")
_OTHER_LISTS = ("items", "tasks", "checklist", "requirements", "todos", "tests", "backlog")
_GROUP_LISTS = ("phases", "milestones", "epics", "sprints", "categories", "groups", "sections")
_TICKET_CODE = re.compile(r"[A-Za-z]+[-_#][A-Za-z]*\d\w*")


class Feature(NamedTuple):
    id: str
    description: str
    check: str | None
    passes: bool
    blocker: str | None
    depends_on: tuple[str, ...]
    path: Path
    # Why it is not to be built, such as "cancelled". It then neither passes nor is blocked.
    left_out: str | None = None


def features_in(document: object, name: str) -> list[Feature]:
    items = _items(document, (), is_group=False)
    if items is None and _has_only_empty_tags(document):
        return []
    if items is None:
        raise LanememError(
            f"{name} is not a checklist: {_why_not(document)}. "
            'It should look like {"features": [{"description": "...", "passes": false}]}.'
        )
    features: dict[str, Feature] = {}
    groups: dict[Path, str | None] = {}
    for number, (path, item) in enumerate(items, start=1):
        feature = _feature(item, path, number, name)
        if not feature.passes and not feature.left_out:
            feature = _left_out_with_group(feature, document, groups)
        if feature.id in features:
            if features[feature.id].path[0] != path[0] and tags_in(document):
                raise several_tags(document, name)
            raise LanememError(f"{name}: two features have the id {feature.id!r}. Give each its own.")
        features[feature.id] = feature
    return list(features.values())


def tags_in(document: object) -> list[str]:
    """The names under which task-master keeps separate lists of tasks in one file."""
    if not isinstance(document, dict):
        return []
    return [
        key for key, tag in document.items() if isinstance(tag, dict) and isinstance(tag.get("tasks"), list)
    ]


def several_tags(document: object, name: str) -> LanememError:
    tags = ", ".join(map(repr, tags_in(document)))
    return LanememError(
        f"{name} holds separate lists of tasks, under the tags {tags}. "
        "A lane takes one list: copy its tag into a file of its own."
    )


def _has_only_empty_tags(document: Any) -> bool:
    tags = tags_in(document)
    return bool(tags) and not any(document[tag]["tasks"] for tag in tags)


def _left_out_with_group(feature: Feature, document: object, known: dict[Path, str | None]) -> Feature:
    """An open feature is left out with the phase or the list that holds it."""
    holder = feature.path[:-1]
    if holder not in known:
        known[holder] = _why_group_is_left_out(document, holder)
    if known[holder] is None:
        return feature
    return feature._replace(left_out=known[holder], blocker=None)


def _why_group_is_left_out(node: Any, path: Path) -> str | None:
    for step in path:
        node = node[step]
        if isinstance(step, str) and (why := left_out.in_title(step)):
            return why
        if isinstance(node, dict) and (why := left_out.in_group(node)):
            return why
    return None


def empty_list(node: object, path: Path = ()) -> Path | None:
    """Where the first feature of a checklist that has none belongs."""
    if node == [] or (node == {} and path):
        return path
    if not path and (tags := tags_in(node)):
        return (tags[0], "tasks")
    lists = _FEATURE_LISTS + _GROUP_LISTS + _OTHER_LISTS
    inner = (
        enumerate(node) if isinstance(node, list) else _named(node, lists) if isinstance(node, dict) else ()
    )
    return next((found for key, value in inner if (found := empty_list(value, (*path, key)))), None)


def _why_not(document: object) -> str:
    lists = (
        [value for _, value in _named(document, _FEATURE_LISTS)] if isinstance(document, dict) else [document]
    )
    if any(isinstance(value, list) and all(isinstance(item, str) for item in value) for value in lists):
        return "the items are plain strings"
    if isinstance(document, dict) and document and all(isinstance(v, bool) for v in document.values()):
        return "it has no list of features, only on/off switches"
    return "it has no list of features"


def _named(node: Item, names: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    plain = {re.sub(r"[_ -]", "", key).lower(): key for key in node}
    return ((plain[name], node[plain[name]]) for name in names if name in plain)


def _items(node: object, path: Path, is_group: bool) -> list[tuple[Path, Item]] | None:
    """The features under a node that is not itself one, or None if it holds no list of them."""
    if len(path) > limits.NESTING:
        return None
    if isinstance(node, list):
        return _list_items(list(enumerate(node)), path, is_group)
    if not isinstance(node, dict):
        return None
    found = None
    for key, value in _named(node, _FEATURE_LISTS + _GROUP_LISTS + _OTHER_LISTS):
        inner = _container_items(value, (*path, key), is_group=key.lower() in _GROUP_LISTS)
        if inner:
            return inner
        found = found if inner is None else inner
    if found is not None:
        return found
    # Containers with names of their own count only where their items carry a state.
    others = (_items(value, (*path, key), False) for key, value in node.items() if not key.startswith("_"))
    items = [pair for inner in others if inner and any(_has_state(i) for _, i in inner) for pair in inner]
    if items or _holds_empty_map(node, is_root=not path):
        return items
    return None


def _holds_empty_map(node: Item, is_root: bool) -> bool:
    """As in `"features": {}`. Below the root, an empty `tests` or the like is a detail of a feature."""
    if is_root:
        lists = [value for _, value in _named(node, _FEATURE_LISTS + _GROUP_LISTS + _OTHER_LISTS)]
    elif any(key in node for key in FLAG_KEYS):
        return False
    else:
        lists = [value for _, value in _named(node, _FEATURE_LISTS)]
    return bool(lists) and all(value == {} for value in lists)


def _container_items(value: object, path: Path, is_group: bool) -> list[tuple[Path, Item]] | None:
    if isinstance(value, dict) and value and all(_is_item(item) for item in value.values()):
        return _list_items(list(value.items()), path, is_group)
    return _items(value, path, is_group)


def _list_items(members: list[tuple[Any, Any]], path: Path, is_group: bool) -> list[tuple[Path, Item]] | None:
    if members and not any(isinstance(member, dict) for _, member in members):
        return None
    items: list[tuple[Path, Item]] = []
    for key, member in members:
        inner = _items(member, (*path, key), False) if _is_heading(member, is_group) else None
        items += [((*path, key), member)] if inner is None else inner
    return items if not items or any(_is_item(item) for _, item in items) else None


def _is_heading(member: object, is_group: bool) -> bool:
    if not isinstance(member, dict):
        return False
    return is_group or not _has_state(member) or any(True for _ in _named(member, _FEATURE_LISTS))


def _is_item(item: object) -> bool:
    return isinstance(item, dict) and any(isinstance(item.get(key), str) for key in _TEXT_KEYS)


def _has_state(item: object) -> bool:
    return isinstance(item, dict) and any(key in item for key in FLAG_KEYS + STATUS_KEYS)


def _feature(item: Item, path: Path, number: int, name: str) -> Feature:
    texts = [
        item[key].strip() for key in _TEXT_KEYS if isinstance(item, dict) and isinstance(item.get(key), str)
    ]
    texts = sorted(filter(None, texts), key=lambda text: bool(_TICKET_CODE.fullmatch(text)))
    if not texts:
        raise LanememError(f"{name}: feature {number} has no description, title or name. Give it one.")
    check = item.get("check")
    if check is not None and not isinstance(check, str):
        raise LanememError(f"{name}: the check of feature {number} must be a command in a string.")
    own_id = item.get("id")
    needs: object = next((item[key] for key in _DEPENDENCY_KEYS if item.get(key)), [])
    why_left_out = why_not_built(item)
    passes = not why_left_out and is_passing(item)
    return Feature(
        id=well_formed(
            str(own_id if own_id not in (None, "") else path[-1] if isinstance(path[-1], str) else number)
        ),
        description=well_formed(texts[0]),
        check=well_formed(check or "").strip() or None,
        passes=passes,
        blocker=None if passes or why_left_out else _blocker(item),
        depends_on=tuple(map(str, needs if isinstance(needs, list) else [needs])),
        path=path,
        left_out=why_left_out,
    )


def state_key(item: Item) -> str | None:
    """The field that says whether a feature passes. A flag outranks a status word."""
    return next((key for key in FLAG_KEYS + STATUS_KEYS if key in item), None)


def word(value: object) -> str:
    """A state as a plain word, without the ticks and dots that people put around it."""
    return re.sub(r"^\W+", "", str(value)[:100].lower()).rstrip(" .!✅✓✔")


def why_not_built(item: Item) -> str | None:
    """The word that leaves a task out. It outranks a flag, which people set to make a tool pass over it."""
    why = left_out.in_item(item)
    if why in left_out.PUT_AWAY and is_passing(item):
        return None
    key = state_key(item)
    if why is None and key is not None:
        return left_out.in_status(item[key])
    return why


def is_passing(item: Item) -> bool:
    key = state_key(item)
    return key is not None and word(item[key]) in (*PASSING_WORDS, "1", "yes")


def _blocker(item: Item) -> str | None:
    for key in BLOCKER_KEYS:
        if item.get(key) and word(item[key]) not in NO_BLOCKER:
            return well_formed(item[key]) if isinstance(item[key], str) else "marked as blocked"
    is_blocked = any(word(item.get(key)) == "blocked" for key in STATUS_KEYS)
    return "marked as blocked" if is_blocked else None
