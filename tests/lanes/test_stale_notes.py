"""A lane's prompt has the memories that bear on its work, compared with its own worktree."""

from lane_support import ONE_AT_A_TIME, SAVE_PROMPT, WRITE, commit, prompt_of, write
from support import ask, git, run

PLAN = """[[lane]]
name = 'a'
features = [
    { description = 'Begin the heron rates', check = 'true' },
    { description = 'Finish the heron rates', check = 'true' },
]
[[lane]]
name = 'b'
after = ['a']
features = [
    { description = 'Print the heron rates', check = 'true' },
    { description = 'Export the heron rates', check = 'true' },
]
"""
AGENT = f"""{SAVE_PROMPT}; echo "$LANEMEM_FEATURE = 1" >> rates.py
if [ "$LANEMEM_FEATURE" = a-1 ]; then
    lanemem add decision "Heron rates in rates.py are per mille"
    echo "more = 1" >> rates.py
fi"""


def heading(prompt):
    return prompt.partition("\n  Heron rates in rates.py")[0].rpartition("\n")[2]


def test_only_the_edits_of_others_count_against_a_lanes_note(mega, tmp_path):
    commit({"rates.py": ""})
    report = mega(PLAN, AGENT, *ONE_AT_A_TIME)
    for feature in ("a-2", "b-1"):
        said = heading(prompt_of(tmp_path, feature))
        assert "| decision |" in said and "changed" not in said
    assert heading(prompt_of(tmp_path, "b-2")).endswith("rates.py has changed since")
    assert not ask("recall", "mille")["hits"][0]["stale"]
    git(".", "merge", "-q", report["branch"])
    assert ask("recall", "mille")["hits"][0]["stale"]


def test_the_owners_uncommitted_edits_are_not_in_a_lanes_worktree(mega, tmp_path):
    commit({"rates.py": "RATE = 1\n"})
    run("add", "decision", "Heron rates in rates.py are per mille")
    run("add", "decision", "The logo is blue")
    write("rates.py", "RATE = 2\n")
    mega(PLAN, f"{SAVE_PROMPT}; {WRITE}")
    prompt = prompt_of(tmp_path, "a-1")
    assert heading(prompt).endswith("| decision | just now") and "logo" not in prompt


def test_a_note_of_an_agent_without_hooks_is_about_what_it_has_edited(mega):
    mega(PLAN.partition("[[lane]]\nname = 'b'")[0], f'{WRITE}; lanemem add decision "Otter $LANEMEM_FEATURE"')
    assert ask("recall", "otter", "--path", "a-2")["hits"][0]["paths"] == ["a-2"]
