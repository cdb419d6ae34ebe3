"""What was checked is what is merged."""

from pathlib import Path

import pytest

from lane_support import (
    ONCE,
    ONE_AT_A_TIME,
    WRITE,
    add_submodule,
    commit,
    first_time,
    history,
    inbox,
    lane,
    merged,
    merged_files,
    said,
    statuses,
    write,
)
from support import ask, git, run

IN_LIBRARY = "git -C vendor/lib -c user.name=t -c user.email=t@example.org"


@pytest.mark.parametrize(
    "hide",
    [
        "git update-index --assume-unchanged README",
        "git update-index --skip-worktree README",
        "git config core.ignoreStat true; git update-index --really-refresh",
        "git sparse-checkout set --no-cone /nothing",
        'rm "$(git rev-parse --git-dir)/index"',
        'echo rubbish > "$(git rev-parse --git-dir)/index"',
    ],
)
def test_a_change_that_git_was_told_not_to_notice_is_merged(mega, hide):
    commit({"other": "stays"})
    report = mega(lane("a", "grep -q new README && test -f other"), f"{hide}; echo new > README")
    assert (merged(report, "README"), merged_files(report)) == ("new", {"other"})


def test_a_check_does_not_see_an_empty_folder_and_the_agent_is_told(mega):
    agent = "mkdir -p uploads; grep -q 'empty folder.*uploads/' && touch uploads/.gitkeep"
    report = mega(lane("a", "test -d uploads"), agent)
    assert (merged_files(report), report["lanes"][0]["attempts"]) == ({"uploads/.gitkeep"}, 2)


def test_a_check_does_not_see_what_only_info_exclude_hides(mega):
    agent = 'echo helper >> "$(git rev-parse --git-common-dir)/info/exclude"; echo precious > helper'
    report = mega(lane("a", "test -f helper"), agent, *ONCE, code=1)
    kept = said(report).partition("moved to ")[2].partition(".\n")[0]
    assert Path(kept, "helper").read_text() == "precious\n"


def test_a_check_sees_a_file_as_git_checks_it_out(mega):
    commit({".gitattributes": "*.txt text eol=lf\n", "same.txt": "x\n"})
    agent = r"printf 'x\r\n' | tee new.txt > same.txt"
    assert statuses(mega(lane("a", "test $(cat *.txt | wc -c) = 4"), agent)) == {"a": "merged"}


def test_new_attributes_reach_files_that_did_not_change(mega):
    commit({"same.txt": "x\n"})
    mega(lane("a", "test $(wc -c < same.txt) = 3"), "echo '*.txt eol=crlf' > .gitattributes", *ONCE)


def test_a_mode_is_committed_whatever_the_config_says(mega):
    commit({"run.sh": "true\n"})
    git(".", "config", "core.fileMode", "false")
    report = mega(lane("a", "test -x run.sh"), "chmod +x run.sh")
    assert git(".", "ls-tree", report["branch"], "run.sh").startswith("100755")


def test_one_check_does_not_see_what_another_wrote(mega):
    plan = "check = '! test -e made && grep -q start README'\n" + lane("a", "touch made; echo x > README")
    assert merged_files(mega(plan, WRITE)) == {"a-1"}


def test_a_sparse_checkout_hides_nothing_and_loses_nothing(mega):
    commit({"src/a.txt": "a\n", "tests/t.sh": "grep -qx a src/a.txt\n"})
    git(".", "sparse-checkout", "set", "src")
    check = "for t in tests/*.sh; do [ ! -e $t ] || sh $t || exit 1; done"
    assert statuses(mega(lane("a", check), "echo b > src/a.txt", *ONCE, code=1)) == {"a": "blocked"}
    report = mega(lane("a", check), "mkdir docs; echo x > docs/new.md; git add docs && git commit -qm own")
    assert merged_files(report) == {"src/a.txt", "tests/t.sh", "docs/new.md"}
    assert not Path("tests").exists()


def test_agents_may_install_dependencies_with_no_set_up(mega):
    commit({".gitignore": "node_modules/\n"})
    plan = "check = 'test -f node_modules/dep'\n" + lane("a", "test -f node_modules/dep") + lane("b", "true")
    report = mega(plan, f"mkdir -p node_modules; touch node_modules/dep; {WRITE}")
    assert merged_files(report) == {".gitignore", "a-1", "b-1"}
    assert [one["attempts"] for one in report["lanes"]] == [1, 1] and len(ask("clean")["removed"]) == 2


@pytest.mark.parametrize(
    "staging", ["true", "git add -A; git commit -qm own", "git add -f .; git commit -qm own"]
)
def test_what_the_set_up_changes_is_seen_by_checks_and_is_not_committed(mega, staging):
    commit({"lock": "name: shop\n", "obsolete": "x"})
    setup = 'echo "name: $(basename "$PWD")" > lock; rm -f obsolete; echo s3 > made; mkdir -p logs'
    check = "! grep -q shop lock && ! test -e obsolete && test -d logs && rm made && echo spoilt > lock"
    plan = f"check = '{check}'\n" + lane("a", "true", "true") + lane("b", "true")
    report = mega(plan, f"{WRITE}; {staging}", "--setup", setup)
    assert merged_files(report) == {"lock", "obsolete", "a-1", "a-2", "b-1"} and "made" not in history(report)
    assert git(".", "log", "--format=%s", report["branch"], "--", "lock", "obsolete") == "More"
    assert len(ask("clean")["removed"]) == 2


def test_an_agents_own_change_to_such_a_file_is_committed(mega):
    commit({"lock": "name: shop\n1\n2\n3\n4\n5\n6\n"})
    setup = (
        "sed -i.bak s/shop/local/ lock; rm lock.bak; mkdir -p gen; echo made > gen/old; echo made > gen/kept"
    )
    agent = """case $LANEMEM_LANE in
        a) echo $LANEMEM_FEATURE >> lock; echo mine > gen/old; echo mine > gen/new;;
        b) sed -i.bak s/3/three/ lock; rm lock.bak;; esac"""
    plan = "check = 'grep -q local lock'\n" + lane("a", "grep -q a-1 lock", "true") + lane("b", "true")
    report = mega(plan, agent, "--setup", setup)
    assert merged(report, "lock").split() == "name: shop 1 2 three 4 5 6 a-1 a-2".split()
    assert merged_files(report) == {"lock", "gen/old", "gen/new"}


def test_what_tools_write_among_the_set_ups_dependencies_is_not_committed(mega):
    setup = "mkdir -p env/lib; touch env/pyvenv.cfg env/lib/a.py"
    report = mega(lane("a", "test -f env/lib/b.py"), f"touch env/lib/b.py; {WRITE}", "--setup", setup)
    assert merged_files(report) == {"a-1"}


def test_a_hook_that_stages_everything_does_not_commit_the_set_ups_changes(mega):
    write(".git/hooks/pre-commit", "#!/bin/sh\ntouch by-hook; git add -A\n")
    report = mega(lane("a", "true"), WRITE, "--setup", "echo local > README")
    assert (merged(report, "README"), merged_files(report)) == ("start", {"a-1", "by-hook"})


@pytest.mark.parametrize("target", ["$OUT/plan.toml", "../@merge/README", "$PWD/README"])
def test_a_link_out_of_the_worktree_is_neither_committed_nor_checked(mega, target):
    agent = f'ln -sf "{target}" out; ln -sf README inside; git add -A; git commit -qm own'
    report = mega(lane("a", "! test -L out"), agent)
    assert merged_files(report) == {"inside"} and "out" not in history(report) and "out -> " in said(report)


def test_a_link_in_the_place_of_an_ignored_folder_stays_for_the_checks(mega):
    commit({".gitignore": "node_modules/\n"})
    write("node_modules/dep", "")
    agent = f'ln -sfn "$LANEMEM_CHECKOUT/node_modules" node_modules; {WRITE}'
    report = mega("check = 'test -f node_modules/dep'\n" + lane("a", "true"), agent)
    assert merged_files(report) == {".gitignore", "a-1"} and "node_modules is a link" in said(report)


@pytest.mark.parametrize(
    "then", ["true", "git add -A; git commit -qm own; git rm -q dump; git commit -qm gone"]
)
def test_a_file_that_hosts_refuse_stays_out_of_the_history(mega, then):
    report = mega(lane("a", "true"), f"truncate -s 101M dump; {WRITE}; {then}")
    assert merged_files(report) == {"a-1"} and "dump" not in history(report)
    assert then != "true" or "dump" in run("report").stdout


@pytest.mark.parametrize(
    ("agent", "with_setup", "told", "kept"),
    [
        ("echo v2 > vendor/lib/lib.txt", True, "changes inside the submodule", "lib.txt"),
        ("echo v2 > vendor/lib/new.txt", True, "changes inside the submodule", "new.txt"),
        ("echo v2 > vendor/lib/new.txt", False, "changes inside the submodule", "new.txt"),
        (f"echo v2 > vendor/lib/lib.txt; {IN_LIBRARY} commit -qam v2", True, "only this worktree", "lib.txt"),
        (
            f"{IN_LIBRARY} update-index --assume-unchanged lib.txt; echo v2 > vendor/lib/lib.txt",
            True,
            "inside",
            "lib.txt",
        ),
    ],
)
def test_work_inside_a_submodule_does_not_pass_and_is_kept(mega, tmp_path, agent, with_setup, told, kept):
    setup = add_submodule(tmp_path)
    plan = lane("a", "true", "! grep -rq v2 vendor/lib/")
    agent = f"if [ $LANEMEM_FEATURE = a-1 ]; then {agent}; else {WRITE}; fi"
    report = mega(plan, agent, *ONCE, *(("--setup", setup) if with_setup else ()), code=1)
    assert told in said(report) and git(".", "diff", "--name-only", "main", report["branch"]) == "a-2"
    [copy] = (tmp_path / "state").rglob(f"@kept/a/*/vendor/lib/{kept}")
    assert copy.read_text() == "v2\n"


def test_a_submodule_may_be_moved_to_a_published_commit(mega, tmp_path, from_base):
    setup, library = add_submodule(tmp_path), tmp_path / "library"
    (library / "lib.txt").write_text("v2\n")
    git(library, "commit", "-qam", "Two")
    agent = """case $LANEMEM_TASK-$LANEMEM_LANE in
        feature-a) git -C vendor/lib checkout -q origin/main; echo a > shared;;
        feature-b) echo b > shared;; *) echo ab > shared;; esac"""
    plan = "check = 'touch vendor/lib/built; ! grep -q a shared || grep -q v2 vendor/lib/lib.txt'\n"
    report = mega(plan + lane("a", "true") + lane("b", "true"), agent, "--setup", setup, *ONE_AT_A_TIME)
    assert git(".", "rev-parse", f"{report['branch']}:vendor/lib") == git(library, "rev-parse", "HEAD")
    assert len(ask("clean")["removed"]) == 2 and git(".", "worktree", "list").count("\n") == 0


def test_what_the_set_up_does_in_a_submodule_is_no_agents_work(mega, tmp_path):
    setup = add_submodule(tmp_path) + " && cd vendor/lib && echo patched > lib.txt && touch built"
    plan = lane("a", "grep -q patched vendor/lib/lib.txt && rm vendor/lib/built", "test -f vendor/lib/built")
    report = mega(plan, WRITE, "--setup", setup)
    assert git(".", "diff", "--name-only", "main", report["branch"]).split() == ["a-1", "a-2"]


def test_a_check_that_fails_once_is_called_flaky_and_keeps_no_lane(mega):
    check = 'case $PWD in */@merge) ! mkdir "$OUT/$LANEMEM_LANE" 2>/dev/null;; esac'
    report = mega(lane("a", check) + lane("b", check), WRITE)
    assert "flaky" in said(report) and "git ignores" not in said(report) and ask("clean")["kept"] == []


def test_a_lane_that_changed_nothing_says_so(mega):
    agent = f"case $LANEMEM_LANE in busy) {WRITE};; undoes) {first_time('touch x', 'rm x')};; esac"
    report = mega(lane("busy", "true") + lane("idle", "true") + lane("undoes", "true", "true"), agent)
    assert set(statuses(report).values()) == {"merged"}
    assert ["no changes" in inbox()[name].partition("\n")[0] for name in statuses(report)] == [
        False,
        True,
        True,
    ]
    told = ask("report")
    assert [(need["lane"], need["kind"]) for need in told["needs_you"]] == [
        ("idle", "no changes"),
        ("undoes", "no changes"),
    ]
    assert "retry" not in told["commands"] and "idle: no changes" in run("report").stdout


def test_a_merge_is_checked_with_what_the_set_up_makes_of_it(mega):
    commit({".gitignore": "generated\n", "schema": "good\n"})
    options = ("--setup", "cp schema generated", "--check", "grep -q good generated", *ONCE)
    report = mega(lane("a", "true"), "echo bad > schema", *options, code=1)
    assert (statuses(report), merged(report, "schema")) == ({"a": "conflict"}, "good")
    assert mega(lane("a", "true"), "echo bad > schema", *options, env={"LANEMEM_LANES_REPEAT_SETUP": "no"})


def test_so_is_a_features_own_check_and_good_work_is_not_blocked_by_old_results(mega):
    commit({".gitignore": "generated\n", "schema": "old\n"})
    options = ("--setup", "cp schema generated", *ONCE)
    assert statuses(mega(lane("a", "grep -q new generated"), "echo new > schema", *options)) == {
        "a": "merged"
    }
    report = mega(lane("a", "grep -q old generated"), "echo new > schema", *options, code=1)
    assert statuses(report) == {"a": "blocked"}


def test_work_that_breaks_the_set_up_is_not_merged(mega):
    report = mega(lane("a", "true"), "rm README", "--setup", "cat README", code=1)
    assert statuses(report) == {"a": "conflict"} and "the set-up fails" in said(report)


def test_a_set_up_that_cannot_run_twice_keeps_its_first_results(mega):
    setup = 'mkdir "$OUT/${PWD##*/}" && touch made'
    report = mega(lane("a", "true") + lane("b", "true"), WRITE, "--setup", setup, "--check", "test -f made")
    assert merged_files(report) == {"a-1", "b-1"} and "cannot run twice" in report["warnings"][0]


@pytest.mark.parametrize("by_the_agent", ["true", "mkdir build; cp util build"])
def test_what_an_earlier_lane_built_hides_no_break(mega, from_base, by_the_agent):
    commit({".gitignore": "build\n", "util": ""})
    check = "mkdir -p build; [ -e util ] && cp util build; [ ! -e user ] || [ -e build/util ]"
    agent = f"if [ $LANEMEM_LANE = a ]; then touch user; {by_the_agent}; else rm -f util; fi"
    report = mega(lane("a", "true") + lane("b", "true"), agent, "--check", check, *ONE_AT_A_TIME, code=1)
    assert statuses(report) == {"a": "merged", "b": "conflict"}


def test_a_cache_keeps_no_removed_package_alive(mega):
    commit({".gitignore": "__pycache__/\n", "package/a.py": ""})
    agent = "mkdir package/__pycache__; touch package/__pycache__/a.pyc; rm package/a.py"
    assert statuses(mega(lane("a", "test -d package"), agent, *ONCE, code=1)) == {"a": "blocked"}


@pytest.mark.parametrize("staging", ["true", "git add -A; git commit -qm own"])
def test_the_set_ups_results_stay_out_when_the_agent_stops_ignoring_them(mega, staging):
    commit({".gitignore": ".env\nnode_modules/\ndist/\n"})
    setup = "mkdir -p node_modules dist; echo secret > .env; touch node_modules/a dist/old"
    agent = f"sleep 0.1; echo '*.log' > .gitignore; touch node_modules/b dist/new; {staging}"
    report = mega(lane("a", "cat .env node_modules/a"), agent, "--setup", setup)
    assert history(report) == {"", "README", ".gitignore", "dist", "dist/new"}


def test_a_pass_that_needs_an_edit_to_an_included_file_is_named_and_kept(mega):
    commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    write(".env", "A=1\n")
    report = mega(lane("a", "grep -q B .env"), f"echo B=2 >> .env; {WRITE}")
    assert "only with files that git ignores" in said(report) and len(ask("clean")["kept"]) == 1


def test_a_link_that_the_project_had_already_may_be_moved(mega):
    Path("tools").mkdir()
    Path("tools/sh").symlink_to("/bin/sh")
    commit({})
    assert merged_files(mega(lane("a", "true"), "git mv tools bin")) == {"bin/sh"}


def test_a_submodule_may_be_added_or_become_plain_files(mega, tmp_path):
    setup = add_submodule(tmp_path)
    vendor = "git rm -q --cached vendor/lib; rm vendor/lib/.git; git rm -qf .gitmodules; git add vendor"
    vendored = merged_files(mega(lane("a", "true"), vendor, "--setup", setup))
    assert vendored == {"vendor/lib/README", "vendor/lib/lib.txt"}
    add = 'git -c protocol.file.allow=always submodule add -q "$OUT/library" second'
    assert "second" in merged_files(mega(lane("a", "true"), add, "--check", "test -f second/lib.txt"))
