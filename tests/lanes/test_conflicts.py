"""A conflict is resolved only when someone resolved it, and no merge drops other lanes' work."""

import pytest

from lane_support import ONE_AT_A_TIME, commit, lane, merged, merged_files, said, statuses
from support import git

pytestmark = pytest.mark.usefixtures("from_base")

TWO = lane("a", "true") + lane("b", "true")
APPEND = "echo $LANEMEM_LANE >> deps"


def agent(work, on_merge):
    return f"if [ $LANEMEM_TASK = merge ]; then {on_merge}; else {work}; fi; lanemem lane pass"


@pytest.mark.parametrize(
    ("attribute", "on_merge"),
    [
        ("merge=binary", "true"),
        ("-merge", "touch deps"),
        ("binary", "true"),
        ("merge=failing", "true"),
        ("conflict-marker-size=3", "echo more >> deps"),
        ("conflict-marker-size=3", "git add deps"),
        ("conflict-marker-size=32", "git commit -qam done"),
        ("-diff", "git add deps"),
        ("text eol=crlf", "echo more >> deps"),
        ("text", "sed -i.bak '/^[<>]/d' deps; rm deps.bak"),
    ],
)
def test_attributes_hide_no_conflict(mega, attribute, on_merge):
    git(".", "config", "merge.failing.driver", "echo mangled > %A; false")
    commit({".gitattributes": f"deps {attribute}\n", "deps": "base\n"})
    report = mega(TWO, agent(APPEND, on_merge), *ONE_AT_A_TIME, code=1)
    assert (statuses(report), merged(report, "deps")) == ({"a": "merged", "b": "conflict"}, "base\na")


@pytest.mark.parametrize(
    ("on_merge", "result"), [("echo a >> deps", "base\nb\na"), ("git add deps", "base\nb")]
)
def test_changing_or_staging_resolves_a_conflict_without_markers(mega, on_merge, result):
    commit({".gitattributes": "deps merge=binary\n", "deps": "base\n"})
    assert merged(mega(TWO, agent(APPEND, on_merge), *ONE_AT_A_TIME), "deps") == result


@pytest.mark.parametrize(
    "work",
    [
        "[ $LANEMEM_LANE = a ] && rm README || echo b > README",
        "[ $LANEMEM_LANE = b ] && rm README || echo a > README",
        "ln -s $LANEMEM_LANE link",
        "mv README $LANEMEM_LANE",
        "[ $LANEMEM_LANE = a ] && touch x || { mkdir x; touch x/y; }",
    ],
)
def test_a_claim_does_not_resolve_a_conflict_of_names(mega, work):
    report = mega(TWO, agent(work, "true"), *ONE_AT_A_TIME, code=1)
    assert statuses(report)["b"] == "conflict" and "unresolved" in said(report)


def test_deleting_a_file_resolves_its_conflict(mega):
    work = "[ $LANEMEM_LANE = a ] && rm README || echo b > README"
    report = mega(TWO, agent(work, "rm README"), *ONE_AT_A_TIME)
    assert git(".", "ls-tree", report["branch"]) == ""


@pytest.mark.parametrize(
    "accident",
    [
        'file=$(git rev-parse --git-path MERGE_HEAD); tip=$(cat "$file"); git reset -q --hard; '
        'echo $tip > "$file"',
        "git merge --abort; git merge -q -s ours -m done lanemem/run/$LANEMEM_RUN",
        "git restore --staged --worktree --source=HEAD .; echo ab > deps",
        "git checkout HEAD -- long; echo ab > deps",
    ],
)
def test_a_merge_that_drops_the_other_side_is_begun_again(mega, accident):
    commit({"long": "a\n1\n2\n3\n4\n5\nb\n"})
    work = f"{APPEND}; touch $LANEMEM_LANE.txt; sed -i.bak s/$LANEMEM_LANE/done/ long; rm long.bak"
    on_merge = f'if mkdir "$OUT/once"; then {accident}; else grep -q "drops other" && echo ab > deps; fi'
    report = mega(TWO, agent(work, on_merge), *ONE_AT_A_TIME)
    assert merged_files(report) == {"a.txt", "b.txt", "deps", "long"}
    assert merged(report, "long").count("done") == 2


def test_a_file_committed_under_other_attributes_stops_no_merge(mega):
    commit({"build.bat": "one\r\n2\r\n3\r\n4\r\n"})
    with open(".gitattributes", "w") as file:
        file.write("*.bat text eol=crlf\n")
    git(".", "add", ".gitattributes")
    git(".", "commit", "-qm", "Attributes")
    untouched = mega(TWO, "touch $LANEMEM_LANE")
    assert git(".", "diff", "--name-only", "main", untouched["branch"]).split() == ["a", "b"]
    edited = mega(TWO, "touch $LANEMEM_LANE; [ $LANEMEM_LANE = a ] || echo 5 >> build.bat", *ONE_AT_A_TIME)
    assert merged(edited, "build.bat").split() == ["one", "2", "3", "4", "5"]


def test_a_conflict_in_a_file_that_the_set_up_changes_can_be_resolved(mega):
    commit({"deps": "name: shop\n1\n2\n3\n4\n", "env": "shared\n"})
    setup = "sed -i.bak s/shop/local/ deps; rm deps.bak; echo local > env"
    on_merge = "grep -q local env && sed -i.bak '/^[<=>]/d' deps; rm deps.bak"
    report = mega(TWO, agent(APPEND, on_merge), *ONE_AT_A_TIME, "--setup", setup)
    assert (merged(report, "deps").split(), merged(report, "env")) == (
        "name: shop 1 2 3 4 b a".split(),
        "shared",
    )


def test_the_prompt_names_a_conflict_that_shows_no_markers(mega):
    commit({".gitattributes": "deps binary\n", "deps": "base\n"})
    on_merge = "grep -A1 'show no markers' | grep -q deps && git cat-file --filters MERGE_HEAD:deps >> deps"
    assert (
        merged(mega(TWO, agent(APPEND, on_merge), *ONE_AT_A_TIME), "deps").split() == "base b base a".split()
    )


def test_a_document_that_shows_markers_may_be_moved(mega):
    commit({"guide.md": "<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> other\n"})
    report = mega(lane("a", "true"), "mkdir docs; mv guide.md docs; echo more >> docs/guide.md")
    assert merged_files(report) == {"docs/guide.md"}


def test_the_other_lanes_new_file_may_follow_a_folder_that_moved(mega):
    commit({"old/one": "1\n", "old/two": "2\n"})
    work = "[ $LANEMEM_LANE = a ] && echo 'import old' > old/new || git mv old pkg"
    report = mega(TWO, agent(work, "rm -rf old; echo 'import pkg' > pkg/new"), *ONE_AT_A_TIME)
    assert merged_files(report) == {"pkg/one", "pkg/two", "pkg/new"}


def test_a_lane_whose_resolution_adds_nothing_has_no_changes(mega):
    report = mega(TWO, agent(APPEND, "echo a > deps"), *ONE_AT_A_TIME)
    assert [one["no_changes"] for one in report["lanes"]] == [False, True]


def test_a_resolution_gets_the_dependencies_that_the_other_lane_added(mega):
    commit({".gitignore": "installed\n", "needs": ""})
    work = f"{APPEND}; [ $LANEMEM_LANE = b ] || echo ms | tee needs > installed"
    options = ("--setup", "cp needs installed", "--check", "cmp needs installed", *ONE_AT_A_TIME)
    assert mega(TWO, agent(work, "echo ab > deps"), *options)["lanes"][1]["attempts"] == 2
