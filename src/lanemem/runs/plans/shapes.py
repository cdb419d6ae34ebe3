"""Finding the features in a checklist, whatever its shape."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from lanemem import json_text, limits
from lanemem.errors import LanememError
from lanemem.json_text import Path
from lanemem.runs.plans import left_out, titles
from lanemem.text import well_formed

# An object of the file as its writer shaped it.
Item = dict[str, Any]
_Found = list[tuple[Path, Item]]

FLAG_KEYS = ("passes", "passing", "passed", "pass", "complete", "completed", "done", "implemented")
STATUS_KEYS = ("status", "state")
PASSING_WORDS = ("done", "complete", "completed", "pass", "passed", "passing", "true")

_TEXT_KEYS = ("description", "title", "name", "feature", "summary", "task", "story", "text")
_DEPENDENCY_KEYS = ("depends_on", "dependsOn", "dependencies", "after", "blocked_by", "blockedBy")
BLOCKER_KEYS = ("blocker", "blocked_reason", "blockedReason", "blocked")
NO_BLOCKER = ("none", "no", "false", "null", "n/a", "")
_NO_REASON = "marked as blocked"
# In order of preference. An item that holds one of the first group is a heading, not a feature.
_FEATURE_LISTS = ("features", "userstories", "stories", "featurelist")
_OTHER_LISTS = ("items", "tasks", "checklist", "requirements", "todos", "tests", "backlog")
_GROUP_LISTS = ("phases", "milestones", "epics", "sprints", "categories", "groups", "sections")
_ALL_LISTS = _FEATURE_LISTS + _GROUP_LISTS + _OTHER_LISTS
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


class _GroupState(NamedTuple):
    """What a phase or a list says of all the features in it."""

    title: str
    verdict: titles.Verdict


def features_in(document: object, name: str) -> list[Feature]:
    items = _items(document, (), is_group=False)
    if items is None and tags_in(document) and not filled_tags(document):
        return []
    if items is None:
        raise LanememError(
            f"{name} is not a checklist: {_why_not(document)}. "
            'It should look like {"features": [{"description": "...", "passes": false}]}.'
        )
    features: dict[str, Feature] = {}
    groups: dict[Path, list[_GroupState]] = {(): []}
    for number, (path, item) in enumerate(items, start=1):
        feature = _feature(item, path, number, name)
        if not feature.passes and not feature.left_out:
            states = _states_of_groups(document, path[:-1], groups)
            if why := _why_left_out_with_group(item, states, name):
                feature = feature._replace(left_out=why, blocker=None)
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
    tags = []
    for key, tag in document.items():
        if isinstance(tag, dict) and isinstance(tag.get("tasks"), list):
            tags.append(key)
    return tags


def filled_tags(document: Any) -> set[str]:
    return {tag for tag in tags_in(document) if document[tag]["tasks"]}


def several_tags(document: object, name: str) -> LanememError:
    tags = ", ".join(map(repr, tags_in(document)))
    return LanememError(
        f"{name} holds separate lists of tasks, under the tags {tags}. "
        "A lane takes one list: copy its tag into a file of its own."
    )


def _states_of_groups(
    document: object, path: Path, known: dict[Path, list[_GroupState]]
) -> list[_GroupState]:
    """Of the groups along a path. Each is read once, however many others it holds."""
    if path not in known:
        above = _states_of_groups(document, path[:-1], known)
        known[path] = above + _states_of_group(path[-1], json_text.at(document, path))
    return known[path]


def _states_of_group(key: str | int, group: object) -> list[_GroupState]:
    """By its key, its name and its fields."""
    states = []
    names: list[object] = [key]
    if isinstance(group, dict):
        names += [group.get("name"), group.get("title")]
    for title in names:
        if isinstance(title, str) and (verdict := titles.read(title)):
            states.append(_GroupState(title, verdict))
    if isinstance(group, dict) and (why := left_out.in_group(group)):
        states.append(_GroupState(why, titles.Verdict(why)))
    return states


def _why_left_out_with_group(item: Item, states: list[_GroupState], name: str) -> str | None:
    """An open feature is left out with the phase or the list that holds it."""
    doubts = []
    for title, verdict in states:
        if verdict.is_done and _has_state(item):  # It says itself that it is open.
            continue
        if verdict.is_certain:
            return verdict.word
        doubts.append(LanememError(f"{name}: {title[:60]!r} {titles.doubt(verdict)}"))
    if doubts:
        raise doubts[0]
    return None


def empty_list(node: object, path: Path = ()) -> Path | None:
    """Where the first feature of a checklist that has none belongs."""
    if node == [] or (node == {} and path):
        return path
    if not path and (tags := tags_in(node)):
        return (tags[0], "tasks")
    members: Iterable[tuple[str | int, object]] = ()
    if isinstance(node, list):
        members = enumerate(node)
    elif isinstance(node, dict):
        members = _named(node, _ALL_LISTS).items()
    for key, value in members:
        if found := empty_list(value, (*path, key)):
            return found
    return None


def _why_not(document: object) -> str:
    candidates = [document]
    if isinstance(document, dict):
        candidates = list(_named(document, _FEATURE_LISTS).values())
    for candidate in candidates:
        if isinstance(candidate, list) and _are_all(str, candidate):
            return "the items are plain strings"
    if isinstance(document, dict) and document and _are_all(bool, document.values()):
        return "it has no list of features, only on/off switches"
    return "it has no list of features"


def _are_all(kind: type, values: Iterable[object]) -> bool:
    return all(isinstance(value, kind) for value in values)


def _named(node: Item, names: tuple[str, ...]) -> Item:
    """The members with these names, however they are spelt, in the order of the names."""
    spellings = {re.sub(r"[_ -]", "", key).lower(): key for key in node}
    members = {}
    for name in names:
        if name in spellings:
            members[spellings[name]] = node[spellings[name]]
    return members


def _items(node: object, path: Path, is_group: bool) -> _Found | None:
    """The features under a node that is not itself one, or None if it holds no list of them."""
    if len(path) > limits.NESTING:
        return None
    if isinstance(node, list):
        return _list_items(list(enumerate(node)), path, is_group)
    if not isinstance(node, dict):
        return None
    has_empty_list = False
    lists = _named(node, _ALL_LISTS)
    for key, value in lists.items():
        inner = _container_items(value, (*path, key), is_group=key.lower() in _GROUP_LISTS)
        if inner:
            return inner
        if inner is not None:
            has_empty_list = True
    if has_empty_list:
        return []
    others = {key: value for key, value in node.items() if key not in lists}
    items = _items_under_other_names(others, path)
    if items or _holds_empty_map(node, is_root=not path):
        return items
    return None


def _items_under_other_names(node: Item, path: Path) -> _Found:
    """Containers with names of their own count only where their items carry a state."""
    items: _Found = []
    for key, value in node.items():
        if key.startswith("_"):
            continue
        inner = _items(value, (*path, key), is_group=False)
        if inner and any(_has_state(item) for _, item in inner):
            items += inner
    return items


def _holds_empty_map(node: Item, is_root: bool) -> bool:
    """As in `"features": {}`. Below the root, an empty `tests` or the like is a detail of a feature."""
    if is_root:
        lists = _named(node, _ALL_LISTS)
    elif node.keys().isdisjoint(FLAG_KEYS):
        lists = _named(node, _FEATURE_LISTS)
    else:
        return False
    return bool(lists) and all(value == {} for value in lists.values())


def _container_items(value: object, path: Path, is_group: bool) -> _Found | None:
    if isinstance(value, dict) and value and all(_is_item(item) for item in value.values()):
        return _list_items(list(value.items()), path, is_group)
    return _items(value, path, is_group)


def _list_items(members: list[tuple[Any, Any]], path: Path, is_group: bool) -> _Found | None:
    if members and not any(isinstance(member, dict) for _, member in members):
        return None
    items: _Found = []
    for key, member in members:
        inner = None
        if _is_heading(member, is_group):
            inner = _items(member, (*path, key), is_group=False)
        if inner is None:
            items.append(((*path, key), member))
        else:
            items += inner
    if items and not any(_is_item(item) for _, item in items):
        return None
    return items


def _is_heading(member: object, is_group: bool) -> bool:
    if not isinstance(member, dict):
        return False
    return is_group or not _has_state(member) or bool(_named(member, _FEATURE_LISTS))


def _is_item(item: object) -> bool:
    return isinstance(item, dict) and any(isinstance(item.get(key), str) for key in _TEXT_KEYS)


def _has_state(item: object) -> bool:
    return isinstance(item, dict) and state_key(item) is not None


def _feature(item: Item, path: Path, number: int, name: str) -> Feature:
    description = _description(item)
    if description is None:
        raise LanememError(f"{name}: feature {number} has no description, title or name. Give it one.")
    check = item.get("check")
    if check is not None and not isinstance(check, str):
        raise LanememError(f"{name}: the check of feature {number} must be a command in a string.")
    why_left_out = why_not_built(item)
    passes = not why_left_out and is_passing(item)
    blocker = None
    if not passes and not why_left_out:
        blocker = _blocker(item)
    return Feature(
        id=well_formed(_id(item, path, number)),
        description=well_formed(description),
        check=well_formed(check or "").strip() or None,
        passes=passes,
        blocker=blocker,
        depends_on=_dependencies(item),
        path=path,
        left_out=why_left_out,
    )


def _description(item: object) -> str | None:
    """The first text that it has. A bare ticket code serves only if there is no other."""
    if not isinstance(item, dict):
        return None
    ticket_code = None
    for key in _TEXT_KEYS:
        value = item.get(key)
        if not isinstance(value, str) or not value.strip():
            continue
        text = value.strip()
        if not _TICKET_CODE.fullmatch(text):
            return text
        if ticket_code is None:
            ticket_code = text
    return ticket_code


def _id(item: Item, path: Path, number: int) -> str:
    if item.get("id") not in (None, ""):
        return str(item["id"])
    if isinstance(path[-1], str):
        return path[-1]
    return str(number)


def _dependencies(item: Item) -> tuple[str, ...]:
    for key in _DEPENDENCY_KEYS:
        needs = item.get(key)
        if not needs:
            continue
        if isinstance(needs, list):
            return tuple(str(needed) for needed in needs)
        return (str(needs),)
    return ()


def state_key(item: Item) -> str | None:
    """The field that says whether a feature passes. A flag outranks a status word."""
    for key in FLAG_KEYS + STATUS_KEYS:
        if key in item:
            return key
    return None


def word(value: object) -> str:
    """A state as a plain word, without the ticks and dots that people put around it."""
    plain = left_out.in_plain_letters(str(value)[:100]).lower()
    return re.sub(r"^\W+", "", plain).rstrip(" .!✅✓✔")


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
        reason = item.get(key)
        if not reason or word(reason) in NO_BLOCKER:
            continue
        if isinstance(reason, str):
            return well_formed(reason)
        return _NO_REASON
    for key in STATUS_KEYS:
        if word(item.get(key)) == "blocked":
            return _NO_REASON
    return None
