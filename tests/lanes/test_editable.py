"""An editable install gives no false pass. The installs are real ones, made by real build back ends."""

import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from lane_support import ONCE, commit, merged_files, statuses, write
from support import ask, run

HATCH = "[project]\nname = 'shop'\nversion = '1'\n"
INSTALLS = {
    "a path": ("src", "hatchling.build", HATCH, None),
    "an import hook": ("src", "hatchling.build", f"{HATCH}[tool.hatch.build]\ndev-mode-exact = true\n", None),
    "a finder": (".", "setuptools.build_meta", f"{HATCH}[tool.setuptools]\npackages = ['shop']\n", None),
    "a tree of links": ("src", "setuptools.build_meta", HATCH, {"editable_mode": "strict"}),
}
# From a folder of its own, so that nothing but the install can find the package.
CHECK = "cd tests && python -c 'from shop.rates import RATE; assert RATE == 1'"


@pytest.fixture
def install(repository, tmp_path, monkeypatch):
    def make(kind="a path", environment=tmp_path / "env"):
        root, backend, project, settings = INSTALLS[kind]
        files = {f"{root}/shop/__init__.py": "", f"{root}/shop/rates.py": "RATE = 1\n", "tests/keep": ""}
        commit(
            files
            | {
                "pyproject.toml": project,
                ".gitignore": "build\n*.egg-info\n*.pyc\n.venv\n*.so\n_version.py\n",
            }
        )
        build = f"import {backend} as backend; backend.build_editable({str(tmp_path)!r}, {settings})"
        subprocess.run([sys.executable, "-c", build], check=True, capture_output=True)
        venv.create(environment, symlinks=True)
        [packages], [wheel] = environment.glob("lib/*/site-packages"), tmp_path.glob("*.whl")
        zipfile.ZipFile(wheel).extractall(packages)
        [info] = packages.glob("*.dist-info")
        (info / "direct_url.json").write_text(
            f'{{"url": "{repository.as_uri()}", "dir_info": {{"editable": true}}}}'
        )
        if kind == "an import hook":
            import editables

            (packages / "editables").symlink_to(Path(editables.__file__).parent)
        monkeypatch.setenv("PATH", f"{environment}/bin:/usr/bin:/bin")
        subprocess.run(CHECK, shell=True, check=True)
        return root, packages

    return make


@pytest.mark.parametrize("kind", INSTALLS)
def test_agents_and_checks_import_the_worktrees_copy(install, kind):
    root, _ = install(kind)
    agent = f"""case $LANEMEM_LANE in
        breaks) echo 'RATE = 22' > {root}/shop/rates.py;;
        deletes) rm {root}/shop/rates.py;;
        removes) rm -r {root}/shop;;
        adds) echo > {root}/shop/new.py; (cd tests; python -c 'import shop.new') || exit;;
        esac; lanemem lane pass"""
    report = ask(
        "mega", "breaks", "deletes", "removes", "adds", "--check", CHECK, "--command", agent, *ONCE, code=1
    )
    assert statuses(report) == {
        "breaks": "blocked",
        "deletes": "blocked",
        "removes": "blocked",
        "adds": "merged",
    }


@pytest.mark.parametrize("way", ["by its path", "through a link"])
def test_the_checkouts_environment_need_not_be_active(install, repository, monkeypatch, way):
    install(environment=repository / ".venv")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    options = ["--check", CHECK.replace("python", f"'{repository}/.venv/bin/python'")]
    if way == "through a link":
        options = [
            "--check",
            CHECK.replace("python", "../.venv/bin/python"),
            "--setup",
            'ln -sfn "$LANEMEM_CHECKOUT/.venv" .venv',
        ]
    agent = "echo 'RATE = 1 + ('$LANEMEM_LANE')' > src/shop/rates.py; lanemem lane pass"
    assert statuses(ask("mega", "0", "5", *options, "--command", agent, *ONCE, code=1)) == {
        "0": "merged",
        "5": "blocked",
    }


def test_a_generated_module_and_the_environments_own_customising_come_along(install):
    _, packages = install()
    write("src/shop/_version.py", "")
    write(packages / "sitecustomize.py", "MINE = 1")
    check = "python -c 'import shop._version, sitecustomize; sitecustomize.MINE'"
    report = ask("mega", "a", "--check", check, "--command", "touch work; lanemem lane pass")
    assert "src/shop/_version.py" not in merged_files(report)


def test_a_checkout_on_pythonpath_is_redirected_too(repository):
    commit({"src/shop/__init__.py": "", "src/shop/rates.py": "RATE = 1\n", "tests/keep": ""})
    env = {"PYTHONPATH": str(repository / "src"), "PATH": f"{os.path.dirname(sys.executable)}:/usr/bin:/bin"}
    agent = "echo 'RATE = 22' > src/shop/rates.py; lanemem lane pass"
    assert (
        "AssertionError"
        in run("mega", "a", "--check", CHECK, "--command", agent, *ONCE, env=env, code=1).stdout
    )


@pytest.mark.parametrize(
    "check", ["python -I -c pass", "env -i python -c pass", "PYTHONPATH=tests python -c pass"]
)
def test_a_check_that_would_import_the_checkout_is_refused(install, check):
    install()
    refusal = run("mega", "a", "--check", check, "--command", "true", code=1).stderr
    assert "editable" in refusal and "--setup" in refusal and ask("runs") == {"runs": []}


@pytest.mark.parametrize(
    "check", ["PYTHONPATH=src python -c pass", "PYTHONPATH=x:$PYTHONPATH python -m this -E"]
)
def test_a_check_that_keeps_the_path_right_is_not(install, check):
    install()
    run("mega", "a", "--check", check, "--command", "true", "--dry-run")


def test_compiled_code_that_worktrees_would_lack_is_refused(install):
    install()
    write("src/shop/_fast.so", "")
    assert "src/shop/_fast.so" in run("mega", "a", "--check", CHECK, "--command", "true", code=1).stderr
    write(".worktreeinclude", "*.so")
    run("mega", "a", "--check", CHECK, "--command", "true", "--dry-run")


BREAK = "echo 'RATE = 22' > src/shop/rates.py; lanemem lane pass"


def test_an_environment_that_only_a_script_names_is_redirected(install, tmp_path, monkeypatch):
    install()
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    commit({"check.sh": CHECK.replace("python", "~/env/bin/python")})
    options = ("--check", "sh check.sh", "--command", BREAK, *ONCE)
    assert "AssertionError" in run("mega", "a", *options, env={"HOME": str(tmp_path)}, code=1).stdout


def test_a_package_that_is_installed_as_a_link_is_redirected(install, repository):
    _, packages = install()
    [path_file] = packages.glob("*.pth")
    path_file.unlink()
    (packages / "shop").symlink_to(repository / "src/shop")
    assert "AssertionError" in run("mega", "a", "--check", CHECK, "--command", BREAK, *ONCE, code=1).stdout


def test_a_makefile_that_replaces_the_path_is_refused(install):
    install()
    commit({"Makefile": "docs:\n\tPYTHONPATH=docs sphinx\ntest:\n\tPYTHONPATH=. pytest\n"})
    refusal = run("mega", "a", "--check", "make test", "--command", "true", code=1).stderr
    assert "`PYTHONPATH=. pytest` does not keep" in refusal
