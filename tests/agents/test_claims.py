import json

import pytest

from hook_support import RECORDED, hook, payload, reply
from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.context.reply_check import objection
from support import run

STORED = "Retries need an idempotency key, because webhooks arrive twice"


@pytest.mark.parametrize(
    ("text", "is_blocked"),
    [
        ("As we decided earlier, retries need a key.", True),
        ("We agreed on this last time.", True),
        ("Like we discussed, it is fine.", True),
        ("You mentioned earlier that it is fine.", True),
        ("Per our previous conversation, I removed it.", True),
        ('As we decided earlier, "retries are never attempted at all".', True),
        ('As we decided earlier, "key".', True),
        (f'As we agreed, "retries are never attempted".\n\nBy the way: "{STORED}".', True),
        ('As we decided earlier, "retries need an idempotency key".', False),
        ("As we decided earlier: “Retries need an idempotency key … webhooks arrive twice.”", False),
        (f"As we decided earlier:\n\n> {STORED}\n> (main#12)", False),
        ("We decided to use MongoDB earlier.", True),
        ("As we **decided** earlier, it is fine.", True),
        ("As discussed in the last session, it is fine.", True),
        ("I changed nothing in the schema, as we decided earlier.", True),
        (f'As we agreed, "we use MongoDB for everything". Also "{STORED}".', True),
        (f'As we agreed, "{STORED}".\n\nAs we decided, "we use MongoDB".', True),
        (f"As we agreed: `{STORED}`", False),
        (f"As we agreed, *{STORED}*.", False),
        ("Invoices are now marked as settled, and saved as agreed upon in RFC 7231.", False),
        ("We already established a connection. Have we already discussed this?", False),
        ("The function I wrote earlier handles None. As you noted, the test was flaky.", False),
        pytest.param(" 'aaaa" * 15_000, False, id="many quotes"),
        ("I fixed the test, as described above.", False),
        ("As I mentioned above, the test is flaky.", False),
        ("I found no record that we decided this earlier.", False),
        ('The hook blocks replies such as "as we decided earlier".', False),
        ("```\n# as we decided earlier\n```", False),
        ("We decided before writing the code to use tabs.", False),
    ],
)
def test_what_is_blocked(text, is_blocked):
    run("add", "decision", STORED)
    with Session(Settings()) as session:
        assert bool(objection(text, session, [], "")) == is_blocked


@pytest.mark.parametrize("client", RECORDED)
def test_a_reply_is_blocked_once(client):
    claim = reply(client, "As we decided earlier, we use tabs.")
    assert (
        hook(claim | {"stop_hook_active": True})
        == hook(claim, env={"LANEMEM_HOOKS_CHECK_CLAIMS": "false"})
        == ""
    )
    reason = hook(claim)
    assert "we use tabs" in reason and "recall" in reason and hook(claim) == ""
    run("add", "decision", "Look it up and quote the memory")
    assert hook(payload(client, "prompt", prompt=reason)) == ""


def test_a_memory_that_the_agent_may_not_see_is_no_evidence():
    run("add", "decision", STORED, "--agent", "api", "--visibility", "private")
    claim = reply("claude", f'As we decided earlier, "{STORED}".')
    assert hook(claim, "--agent", "api") == "" and "no stored memory" in hook(claim)


def test_the_transcript_is_evidence_but_the_reply_and_tool_calls_in_it_are_not(tmp_path):
    text = 'As we decided earlier, "the café closes at noon".'
    rows = [
        {"message": {"content": [{"type": "tool_use", "input": {"query": "the café closes at noon"}}]}},
        {"message": {"content": [{"type": "text", "text": text}]}},
    ]
    transcript = tmp_path / "transcript.jsonl"
    transcript.write_text("not json\n" + "".join(json.dumps(row) + "\n" for row in rows))
    claim = reply("claude", text, transcript_path=str(transcript))
    assert hook(claim)
    with open(transcript, "a") as file:
        file.write(json.dumps({"message": {"content": "Note: the Café\ncloses at noon!"}}))
    assert hook(claim | {"session_id": "another"}) == ""
