"""What was noted while the clock was a year ahead holds nothing up once it is right again."""

import json
import time

import pytest

from lanemem import Memory
from lanemem.config import Settings
from lanemem.inbox import loops, posts
from lanemem.learning.dreams import dreaming
from lanemem.workspace import checks
from support import ask, clock_ahead, eventually, session

YEAR = 365 * 86_400


def test_a_check_is_due_and_can_be_done(home, tmp_path):
    with clock_ahead(YEAR):
        checks.note_done(Settings(), "mail")
    assert "mail" in ask("heartbeat")["due"]
    (tmp_path / "memory").mkdir()  # The wrong time now stays behind in the home.
    ask("heartbeat", "done", "mail")
    assert "mail" not in ask("heartbeat")["due"]
    assert json.loads((home / "heartbeat.json").read_text())["lastChecks"]["mail"] > time.time()


def test_the_worker_dreams(start_worker):
    with clock_ahead(YEAR):
        dreaming.dream(Settings())
    for name in "ab":
        Memory(lane=name).add("ImportError: no module named yaml :: install pyyaml", "error-solution")
    worker = start_worker({"LANEMEM_DREAM_EVERY": "1"})
    eventually(lambda: "dream started" in worker.log.read_text())


@pytest.mark.parametrize(("seconds", "is_free"), [(YEAR, True), (60, False)])
def test_a_claim_stands_only_if_the_clocks_differ_a_little(seconds, is_free):
    with clock_ahead(seconds), session() as early:
        assert posts.reserve(early, "mastodon", "The spring fair opens on Saturday")["claimed"]
    with session() as later:
        assert posts.reserve(later, "mastodon", "The spring fair opens on Saturday")["claimed"] == is_free


def test_an_untouched_loop_surfaces():
    with clock_ahead(YEAR), session() as early:
        loops.open_loop(early, "Is the pump insured?", "question", "normal", None)
    with session() as later:
        assert [loop["text"] for loop in loops.surface(later)] == ["Is the pump insured?"]
