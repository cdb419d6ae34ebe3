"""Comparing what the writers were told was written with what the stores hold."""

from collections.abc import Iterable
from itertools import pairwise


def compare(written: dict[str, int], stored: Iterable[str]) -> dict[str, int]:
    """`written` counts each writer's lines. `stored` has their texts, each store's in its own order."""
    numbers: dict[str, list[int]] = {name: [] for name in written}
    for text in stored:
        name, number = text.split()
        numbers[name].append(int(number))
    return {
        "written": sum(written.values()),
        "stored": sum(map(len, numbers.values())),
        "lost": sum(len(set(range(written[name])) - set(found)) for name, found in numbers.items()),
        "doubled": sum(len(found) - len(set(found)) for found in numbers.values()),
        "out_of_order": sum(
            later < earlier for found in numbers.values() for earlier, later in pairwise(found)
        ),
    }
