import shutil
import signal
import time
from datetime import datetime
from itertools import islice

import pytest

from lane_support import is_alive
from lanemem import Project, files
from lanemem.background import cron, jobs
from lanemem.config import Settings
from support import LANEMEM, ROOT, ask, configure, eventually, messages, run


def moment(written):
    return datetime.fromisoformat(written).timestamp()


def text_if_any(path):
    return path.read_text() if path.exists() else ""


def fire(now):
    started, problems = cron.fire_due(Settings(), now)
    assert [runner.wait() for runner in started.values()] == [0] * len(started) and not problems
    return len(started)


def schedule(home, since, **table):
    configure(home, "[cron.job]\n" + "\n".join(f"{key} = '{value}'" for key, value in table.items()))
    cron.Schedule(Settings(), jobs.find(Settings(), "job")).begin(since)


def test_jobs_are_added_listed_run_and_removed_in_the_config(home):
    configure(home, "# mine\n[recall]\nwait = 5\n")
    run(
        "cron",
        "add",
        "who",
        "@daily",
        'echo "$LANEMEM_AGENT $LANEMEM_USER $LANEMEM_JOB"',
        "--agent",
        "ops",
        "--user",
        "ines",
        "--timezone",
        "Asia/Tokyo",
    )
    assert "already" in run("cron", "add", "who", "@daily", "true", code=1).stderr
    [job] = ask("cron", "list")["jobs"]
    assert (job["timezone"], job["next"][10:], job["last"]) == ("Asia/Tokyo", "T15:00:00Z", None)
    run("cron", "run", "who")
    assert [(m["sender"], m["source"], m["body"]) for m in messages()] == [("ops", "who", "ops ines who")]
    run("cron", "remove", "who")
    assert (home / "config.toml").read_text().strip() == "# mine\n[recall]\nwait = 5"
    run("cron", "run", "who", code=1)


@pytest.mark.parametrize(
    ("expression", "named"),
    [
        ("61 * * * *", "minute"),
        ("* 24 * * *", "hour"),
        ("0 0 31 2 *", "day-of-month"),
        ("0 0 1 13 *", "month"),
        ("0 0 * * fun", "day-of-week"),
        ("* *", "number of fields"),
    ],
)
def test_a_bad_expression_is_refused_with_its_field(expression, named, home):
    assert named in run("cron", "add", "x", expression, "true", code=2).stderr
    assert not (home / "config.toml").exists()


def test_a_bad_job_in_the_config_stops_no_other(home):
    configure(home, "[cron.a]\nschedul = '@daily'\n[cron.b]\nschedule = '* * * * *'\ncommand = 'echo hi'")
    beat = ask("heartbeat", code=1)
    assert (beat["jobs"], beat["processed"]) == (["b"], 1) and "Did you mean 'schedule'" in beat["problems"][
        0
    ]


def test_five_failures_are_one_message_that_a_heartbeat_leaves():
    run("cron", "add", "sync", "@yearly", "echo the disk is gone >&2; exit 2")
    for _ in range(5):
        run("cron", "run", "sync", code=1)
    [message] = ask("heartbeat")["needs_you"]
    assert (message["count"], message["body"]) == (
        5,
        "the disk is gone",
    ) and "exited with 2 (5 times)" in message["title"]
    run("inbox", "ack", message["id"])
    run("cron", "run", "sync", code=1)
    assert [message["count"] for message in messages()] == [1]


@pytest.mark.parametrize(("policy", "runs"), [("skip", 0), ("once", 1)])
def test_missed_runs_follow_the_policy_and_are_reported(policy, runs, home):
    start = moment("2026-03-02T00:10Z")
    schedule(home, start, schedule="0 * * * *", command="true", missed=policy)
    assert [fire(start + 6 * 3600), fire(start + 6 * 3600 + 60)] == [runs, 0]
    assert [message["title"] for message in messages()] == ["Job job missed 6 runs"]


@pytest.mark.parametrize(
    ("expression", "day"),
    [("30 1 * * *", "2026-11-01"), ("0 30 1 * * *", "2026-11-01"), ("30 2 * * *", "2026-03-08")],
)
def test_a_slot_fires_once_across_a_change_of_the_clocks(expression, day, home):
    start = moment(f"{day}T04:00Z")
    schedule(home, start, schedule=expression, command="true", timezone="America/New_York", missed="skip")
    assert sum(fire(start + 600 * step) for step in range(40)) == 1
    assert messages() == []


def test_a_clock_that_goes_back_repeats_nothing(home):
    start = moment("2026-03-02T00:59Z")
    schedule(home, start, schedule="0 * * * *", command="true")
    assert [fire(start + seconds) for seconds in (70, 0, 75)] == [1, 0, 0]


@pytest.mark.parametrize("expression", ["@hourly", "0 * * * *", "0 0 * * * *", "0 */1 * * *", "0 0-23 * * *"])
def test_an_hourly_job_fires_in_both_hours_that_share_a_name(expression, home):
    start = moment("2026-11-01T04:30Z")
    schedule(home, start, schedule=expression, command="true", timezone="America/New_York")
    assert [fire(start + 1800 * step) for step in range(1, 6)] == [1, 0, 1, 0, 1]
    assert messages() == []


@pytest.mark.parametrize(("expression", "period"), [("* * * * *", 60), ("@hourly", 3600), ("@daily", 86_400)])
def test_a_clock_that_was_a_year_ahead_stops_no_job(expression, period, home):
    start = moment("2026-03-02T00:00Z")
    schedule(home, start, schedule=expression, command="true")
    assert fire(start + 365 * 86_400) == 1
    fire(start + period / 2)
    assert [fire(start + period + 1), fire(start + period + 2), fire(start + 2 * period + 1)] == [1, 0, 1]


@pytest.mark.parametrize(("expression", "runs"), [("* * * * *", [1, 1, 1]), ("0 2 * * *", [0, 0, 0])])
def test_after_an_hour_back_a_frequent_job_goes_on_and_a_daily_one_is_not_repeated(expression, runs, home):
    slot = moment("2026-03-02T02:00Z")
    schedule(home, slot - 1, schedule=expression, command="true")
    assert fire(slot) == 1
    assert [fire(slot - 3600), fire(slot - 3540), fire(slot + 1)] == runs


def test_the_next_run_is_listed_by_the_clock_as_it_is_now(home):
    schedule(home, time.time() + 365 * 86_400, schedule="@hourly", command="true")
    [job] = ask("cron", "list")["jobs"]
    assert -60 < moment(job["next"]) - time.time() <= 3600


def test_a_worker_that_sees_a_job_as_it_is_added_fires_no_earlier_slot(home, monkeypatch):
    configure(home, "# mine\n")
    overwrite, fired = files.overwrite, []

    def overwrite_and_look(path, content):
        overwrite(path, content)
        fired.append(fire(before))

    before = time.time()
    monkeypatch.setattr(files, "overwrite", overwrite_and_look)
    with Project() as project:
        project.cron.add("job", "* * * * *", "true")
    assert fired == [0] and messages() == []


def test_two_workers_fire_each_slot_once_and_runs_never_overlap(tmp_path, start_worker):
    def slots_taken():
        """While the first run lasts, each slot is reported as skipped."""
        return 1 + sum(message["count"] for message in messages() if "skipped a run" in message["title"])

    workers = [start_worker(), start_worker()]
    began = int(time.time())
    run("cron", "add", "slow", "* * * * * *", "echo began >> runs; sleep 90")
    taken = eventually(lambda: (so_far := slots_taken()) >= 5 and so_far)
    assert taken <= int(time.time()) - began
    assert eventually(lambda: text_if_any(tmp_path / "runs")) == "began\n"
    run("cron", "remove", "slow")
    for worker in workers:
        worker.terminate()
    assert [worker.wait() for worker in workers] == [0, 0]


def test_a_job_that_times_out_is_ended_with_its_children(tmp_path):
    def child_of_a_run():
        """On a busy machine, the time can be up before the shell has got that far."""
        for message in messages():
            run("inbox", "ack", message["id"])
        run("cron", "run", "slow", code=1)
        return text_if_any(tmp_path / "child")

    command = "echo so far; sleep 60 & echo $! > child; wait"
    run("cron", "add", "slow", "@yearly", command, "--timeout", "0.5s")
    child = int(eventually(child_of_a_run))
    assert [(m["title"], m["body"]) for m in messages()] == [
        ("Job slow failed: it timed out after 0.5 s", "so far")
    ]
    eventually(lambda: not is_alive(child))


def test_a_run_outlives_a_killed_heartbeat_and_still_reports(home, tmp_path, spawn):
    command = "touch began; until test -f killed; do sleep 0.05; done; echo late"
    schedule(home, time.time() - 70, schedule="* * * * *", command=command, timeout="2m")
    beat = spawn(LANEMEM, "heartbeat")
    eventually((tmp_path / "began").exists)
    beat.kill()
    assert beat.wait() == -signal.SIGKILL
    (tmp_path / "killed").touch()
    eventually(lambda: any(message["body"] == "late" for message in messages()))


def test_a_lane_that_a_job_starts_and_leaves_reports_to_the_inbox(repository):
    run(
        "cron",
        "add",
        "night",
        "@yearly",
        "lanemem mega 'Say hi' --command 'echo hi > hi; lanemem lane pass' &",
    )
    run("cron", "run", "night")
    eventually(lambda: any(message["title"].startswith("Lane say-hi merged") for message in messages()), 60)
    eventually(lambda: ask("runs")["runs"][0]["status"] == "passed")


def test_the_example_is_valid(home):
    home.mkdir()
    shutil.copy(ROOT / "configs/cron.toml", home / "config.toml")
    nightly = jobs.find(Settings(), "nightly")
    assert list(islice(nightly.slots_after(moment("2026-07-03T12:00Z")), 1)) == [moment("2026-07-06T00:00Z")]
    assert len(ask("cron", "list")["jobs"]) == 3 and "mail" in ask("heartbeat")["due"]
