import json
import sys

from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.inbox import messages as inbox
from support import LANEMEM, ask, exported, run

SENDER = """
import sys
from lanemem.access.session import Session
from lanemem.config import Settings
session = Session(Settings(agent=sys.argv[1]))
for number in range(100):
    session.send_message(str(number), to="lead")
"""


def listed(*arguments):
    return ask("inbox", "list", *arguments)["messages"]


def test_a_message_stays_until_it_is_acknowledged():
    assert listed() == []
    message_id = run("inbox", "post", "Pump", "--body", "restarted", "--source", "cron").stdout.strip()
    expected = {"id": message_id, "source": "cron", "title": "Pump", "body": "restarted"}
    assert listed()[0].items() >= expected.items()
    assert "'nope'" in run("inbox", "ack", message_id, "nope", code=1).stderr
    assert len(listed()) == 1
    assert ask("inbox", "ack", message_id) == {"acknowledged": 1}
    assert ask("inbox", "ack", message_id) == {"acknowledged": 0}
    assert listed() == exported() == []


def test_a_message_reaches_only_its_recipient_and_user():
    message_id = ask("inbox", "post", "For api", "--to", "api", "--user", "ines")["id"]
    assert listed() == listed("--agent", "api", "--user", "omar") == []
    run("inbox", "ack", message_id, code=1)
    assert [message["source"] for message in listed("--agent", "api")] == ["main"]


def test_processing_makes_a_memory_with_the_scope_of_the_message():
    run(
        "inbox",
        "post",
        "Sluice open",
        "--body",
        "-",
        "--lane",
        "pond",
        "--significant",
        stdin=b"Level rose\n",
    )
    assert ask("inbox", "process")["processed"] == 1
    [hit] = ask("recall", "level", "--lane", "pond")["hits"]
    assert (hit["text"], "significant" in hit["tags"]) == ("Sluice open\nLevel rose", True)
    assert (listed(), ask("inbox", "process")["processed"]) == ([], 0)


def test_racing_sessions_process_each_message_once(spawn):
    session = Session(Settings())
    for number in range(200):
        session.send_message(f"message {number}")
    processes = [spawn(LANEMEM, "inbox", "process", "--json", stdout=-1) for _ in range(4)]
    assert sum(json.load(process.stdout)["processed"] for process in processes) == 200
    assert len(exported()) == 200


def test_eight_senders_keep_their_order_while_the_recipient_acknowledges(spawn):
    senders = [spawn(sys.executable, "-c", SENDER, f"sender{n}") for n in range(8)]
    received = {}
    with Session(Settings(agent="lead")) as session:
        while True:
            all_sent = all(sender.poll() is not None for sender in senders)
            messages = inbox.unread(session).value
            for message in messages:
                received.setdefault(message["sender"], []).append(int(message["title"]))
            assert inbox.acknowledge(session, [message["id"] for message in messages]) == len(messages)
            if all_sent:
                break
    assert list(received.values()) == [list(range(100))] * 8
