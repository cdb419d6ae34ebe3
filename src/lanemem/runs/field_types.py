"""Whether a record that was built from JSON holds what its annotations say.

pydantic would be slow to import for a look at a run, and refuses `typing.TypedDict` on Python 3.11.
"""

from __future__ import annotations

from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

# What building and checking a record can raise, if the JSON is not what it should be.
WRONG_SHAPE = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def check(value: Any, kind: Any, name: str) -> None:
    """Raise a TypeError that names the first field with a value of another type."""
    if isinstance(kind, UnionType):  # Always a type or None.
        if value is not None:
            check(value, get_args(kind)[0], name)
    elif kind is not Any:
        if not _is_a(value, kind):
            raise TypeError(f"{name} has a value of the wrong type")
        _check_parts(value, kind, name)


def _is_a(value: object, kind: Any) -> bool:
    if kind is float:
        return isinstance(value, int | float)
    if is_typeddict(kind):
        return isinstance(value, dict)
    return isinstance(value, get_origin(kind) or kind)


def _check_parts(value: Any, kind: Any, name: str) -> None:
    if is_dataclass(kind) or is_typeddict(kind):
        fields = value if isinstance(value, dict) else vars(value)
        for field, field_kind in _kinds_of_fields(kind).items():
            check(fields.get(field), field_kind, field)
    elif get_origin(kind):
        items = value if isinstance(value, list) else value.values()
        for item in items:
            check(item, get_args(kind)[-1], name)


@cache
def _kinds_of_fields(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)
