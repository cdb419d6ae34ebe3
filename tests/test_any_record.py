"""Seeded damage to what lanemem writes for itself: runners' messages, and the runs of release 0.1.0."""

import copy
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lanemem import LanememError, Project, limits
from lanemem.clients.base import ClientOutput, Launch
from lanemem.config import Settings
from lanemem.git.standing import Standing
from lanemem.orchestrator.runners.following import Follower
from lanemem.orchestrator.runners.link import Link, open_namespace
from lanemem.orchestrator.runners.messages import (
    AttemptOrder,
    CheckOrder,
    Order,
    RanCheck,
    Report,
    Result,
    as_bytes,
    as_json,
    as_text,
)
from lanemem.runs import json_runs, summaries
from lanemem.runs.database import RunDatabase
from lanemem.runs.model import AttemptRecord, LaneRecord, Limits, RunRecord
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.store import Run
from lanemem.views import runs as views
from support import ROOT

MISSING = "<missing>"
ODD_VALUES = [MISSING, None, True, -1, 0.5, 2**70, float("nan"), "", "a\0", "\ud800", [], ["a"], {}, {"a": 1}]
NOT_RECORDS = [b"", b"[]", b"null", b'{"version": 1', b"\xff\xfe\xfd", b"[" * 100_000, b"1" * 5000]


def places_in(document):
    """The way to each value, as keys and indexes."""
    if isinstance(document, dict | list):
        for key in document if isinstance(document, dict) else range(len(document)):
            yield (key,)
            yield from ((key, *rest) for rest in places_in(document[key]))


def changed(document, place, value):
    whole = parent = copy.deepcopy(document)
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = value
    if value == MISSING:
        del parent[place[-1]]
    return json.dumps(whole).encode()


def damaged(document):
    places = st.sampled_from(list(places_in(document)))
    return st.builds(changed, st.just(document), places, st.sampled_from(ODD_VALUES))


def messages_with(text, number):
    standing = Standing(text, text)
    plan = LanePlan(text, text, text, [text], Launch(command=text, args=[text]), traits={text: text})
    record = RunRecord(
        [plan], "", "", text, text, None, False, None, 3, Limits(number), None, None, started=1
    )
    attempt = AttemptOrder(text, text, text, True, True, 2, number, [None], text, {"a": [1]}, {}, {"b": text})
    check = CheckOrder(text, {text: text}, True)
    return [
        Order(text, text, text, text, record, {text: number}, standing, text, attempt, check),
        Report(text, text, 1, text, text, tokens=7, cost=number, standing=standing),
        Result(
            record=AttemptRecord(1, text, text, number, cost=number, paths=[text]),
            reading=ClientOutput(7, number, message_tokens={text: 7}),
            checks=[RanCheck(text, text, True, number, False)],
            checklist=text,
            branches={text: text},
            notes=[text],
        ),
    ]


@settings(max_examples=30)
@given(st.binary(max_size=8) | st.text(max_size=8).map(str.encode), st.floats(allow_nan=False))
def test_a_message_arrives_as_it_was_sent(data, number):
    assert as_bytes(as_text(data)) == data
    for message in messages_with(as_text(data), number):
        with_news = json.dumps(json.loads(as_json(message)) | {"news": 1})
        assert message.read(as_json(message)) == message == message.read(with_news)


def has_types_of(value, sample):
    """Where both have something. Any value may be left out, and any number stands for another."""
    if isinstance(sample, dict) and isinstance(value, dict):
        shared = (value.keys() & sample.keys()) - {"session_state"}
        return all(has_types_of(value[key], sample[key]) for key in shared)
    if isinstance(sample, list) and isinstance(value, list):
        return all(map(has_types_of, value, sample))
    if isinstance(sample, int | float) and isinstance(value, int | float):
        return True
    return value is None or sample is None or type(value) is type(sample)


@pytest.mark.parametrize("message", messages_with("a", 0.5), ids=lambda message: type(message).__name__)
def test_a_damaged_message_is_refused_or_has_the_right_types(message, monkeypatch):
    sent = json.loads(as_json(message))

    @given(damaged(sent))
    def check(text):
        try:
            read = message.read(text)
        except LanememError as error:
            assert "cannot be read" in str(error) or "too old" in str(error)
        else:
            assert has_types_of(json.loads(as_json(read)), sent)

    check()
    for text in NOT_RECORDS:
        with pytest.raises(LanememError, match="cannot be read"):
            message.read(text)
    monkeypatch.setattr(limits, "RUN_RECORD", 100)
    with pytest.raises(LanememError, match="over the limit of 100 bytes"):
        message.read(as_json(message))


@pytest.mark.anyio
async def test_a_damaged_report_ends_its_job_and_the_pushed_work_is_known(redis_server):
    link = Link(open_namespace(Settings()), redis_server.url)
    reports = [Report("heron", number=1), Report("heron", number=2, text="\ud800", log="agent.log")]
    reports.append(Report("heron", number=3, standing=Standing("abc")))
    async with link.opened():
        await link.add_reports("job", reports)
        follower = Follower(link, "job", Path)
        result = await follower.see_through(messages_with("a", 1)[0], lambda: False)
    assert result.runner == "heron" and "its report cannot be read" in result.fault
    assert follower.standing == Standing("abc")


ANSWERS = {
    "answers/1.json": {"lane": "ask", "features": ["ask-1"], "text": "Port 80"},
    "answers/2.json": {"lane": "api", "features": [], "text": None, "added": {"description": "More"}},
}


class OldRun:
    """The newer of two runs that release 0.1.0 made, with answers that nobody has taken in."""

    def __init__(self, project, home):
        self._project = project
        self.run = Run(Settings().home, max(os.listdir(home / "runs")))
        self.files = dict(ANSWERS)
        for path in [self.run.folder / "run.json", *sorted(self.run.folder.glob("lanes/*/lane.json"))]:
            self.files[str(path.relative_to(self.run.folder))] = json.loads(path.read_text())

    def write(self, name, content):
        """All other files are whole."""
        self.run.database.unlink(missing_ok=True)
        (self.run.folder / "answers").mkdir(exist_ok=True)
        for other, document in self.files.items():
            (self.run.folder / other).write_text(json.dumps(document))
        (self.run.folder / name).write_bytes(content)

    def refusal(self):
        """Without one, it is reported alike before and after it becomes rows."""
        runs = self._project.runs
        assert runs.list()[-1]["run"] != self.run.id  # It does not hide the other.
        try:
            report = runs.find(self.run.id).report()
        except LanememError as error:
            return str(error)
        assert self.run.id in views.report(report)
        runs.credit()
        RunDatabase.upgrade(self.run)
        assert json.dumps(runs.find(self.run.id).report()) == json.dumps(report)
        return ""


@pytest.fixture
def old_run(home, tmp_path):
    shutil.unpack_archive(
        ROOT / "tests/promises/releases/0.1.0/home.tar.gz", tmp_path / "kept", filter="data"
    )
    shutil.copytree(tmp_path / "kept/runs", home / "runs")
    with Project() as project:
        yield OldRun(project, home)


def test_a_damaged_old_run_is_reported_or_named(old_run):
    whole = old_run.files["run.json"]
    damages = [st.tuples(st.just(name), damaged(document)) for name, document in old_run.files.items()]

    @settings(max_examples=40)
    @given(st.one_of(damages))
    @example(("run.json", changed(whole, ["started"], float("nan"))))
    @example(("run.json", changed(whole, ["user"], "\ud800")))
    @example(("run.json", changed(whole, ["lanes", 0, "name"], "a\0")))
    @example(("run.json", changed(whole, ["lanes", 0, "after"], ["a"])))
    @example(("run.json", changed(whole, ["lanes"], [])))
    @example(("answers/1.json", b'{"lane": "ask"}'))
    def check(damage):
        old_run.write(*damage)
        refusal = old_run.refusal()
        assert not refusal or old_run.run.id in refusal

    check()


def test_an_old_runs_file_that_is_no_record_is_named(old_run):
    old_run.write("notes.txt", b"")
    assert old_run.refusal() == ""
    for name in ("run.json", "lanes/ask/lane.json"):
        for content in NOT_RECORDS:
            old_run.write(name, content)
            assert f"{name} is missing or damaged" in old_run.refusal()
        os.truncate(old_run.run.folder / name, limits.RUN_RECORD + 1)
        assert f"{name} is over the limit of 128 MiB" in old_run.refusal()


def test_lanes_that_each_wait_for_all_before_them_are_looked_at_once(old_run):
    """Following every way back to the question would take hours."""
    record, lanes = json_runs.read(old_run.run)
    waiting = ["ask"]
    for name in map(str, range(40)):
        record.lanes.append(LanePlan(name, "Wait", name, after=list(waiting)))
        lanes[name] = LaneRecord(lanes["ask"].checklist, "skipped")
        waiting.append(name)
    assert summaries.waits_for_answer(record, lanes, "39")
    record.lane("0").after.append("stuck")
    assert not summaries.waits_for_answer(record, lanes, "39")
