"""Finding the editable installs that a run's checks could use, and arranging for them or refusing."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from string import Template
from urllib.parse import unquote, urlsplit

from lanemem import files
from lanemem.errors import LanememError
from lanemem.git.repository import Repository
from lanemem.lanes.editable import pythonpath, redirect
from lanemem.redaction import redact
from lanemem.runs.model import RunRecord
from lanemem.system import processes
from lanemem.text import one_line, printable

_PRINT_PATH = "import sys; sys.stdout.write(chr(0).join(sys.path))"
_SECONDS_TO_START = 20
# They import what they have built from the checkout, and build it again there.
_REBUILDING = re.compile(r"(?m)^Generator: (?:meson|scikit-build)")
_COMPILED = (".so", ".dylib", ".pyd")
_INSTALLS_EDITABLE = re.compile(r"\bpip3? install\b[^;&|]*\s(?:-e|--editable)\b|setup\.py develop")
_HAS_OWN_ENVIRONMENT = re.compile(
    r"(?:^|\s)[\w.][\w./-]*/bin/|\b(?:uv|pdm|hatch|pixi) run\b|\b[tn]ox\b|\buv venv\b"
)
_SHOWN_CHARACTERS = 300
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_WAY_OUT = (
    "give each worktree an environment of its own: --setup 'python3 -m venv .venv && .venv/bin/pip install "
    "-e .', with .venv/bin/python in the checks. No agent was started."
)


@dataclass
class _Install:
    python: str
    # The folders that it puts on Python's path, and the project's folder, from the repository's root.
    roots: list[str] = field(default_factory=list)
    projects: list[str] = field(default_factory=list)
    is_rebuilt: bool = False
    # A compiled module that worktrees would lack.
    compiled: str | None = None


@dataclass
class EditableInstalls:
    copies: dict[str, int]
    link_trees: dict[str, list[str]] = field(default_factory=dict)
    is_needed: bool = False
    # Python files that the install wrote into the checkout, such as a `_version.py`.
    generated: list[str] = field(default_factory=list)

    def variables(self, worktree: Path, folder: Path, env: Mapping[str, str]) -> dict[str, str]:
        """For the processes of a worktree. `folder` gets the module that redirects their imports."""
        if not self.is_needed:
            return {}
        values = {"WORKTREE": str(worktree), "COPIES": self.copies, "LINK_TREES": self.link_trees}
        source = Path(redirect.__file__).read_text("utf-8")
        for name, value in values.items():
            line = f"{name} = {value!a}"
            source = re.sub(rf"(?m)^{name}\b.*", line.replace("\\", r"\\"), source, count=1)
        files.publish(folder / "sitecustomize.py", source.encode(), durable=False)
        return {"PYTHONPATH": os.pathsep.join(filter(None, (str(folder), env.get("PYTHONPATH"))))}


async def find(
    repository: Repository, record: RunRecord, checks: list[str], included: list[str]
) -> EditableInstalls:
    """Refuse if a check would import the checkout's code whatever we do."""
    found = EditableInstalls(await _copies(repository, record))
    # A script may use an environment that nothing here names, so any Python project is arranged for.
    for folder in (repository.folder, repository.folder / record.folder):
        found.is_needed |= any((folder / name).exists() for name in _PROJECT_FILES)
    commands = _expanded("\n".join([*checks, record.setup or ""]), repository)
    for python, is_in_use in _interpreters(repository, record.folder, commands).items():
        install = _read_install(python, await _path_of(python, repository), found)
        if not (install.roots or install.projects):
            continue
        found.is_needed = True
        for path in set(await _built_files(repository, install)) - set(included):
            if path.endswith(".py"):
                found.generated.append(path)
            elif path.endswith(_COMPILED) and not record.setup:
                install.compiled = path
        for check in checks:
            if is_in_use and not (record.setup and _HAS_OWN_ENVIRONMENT.search(check)):
                _refuse_if_misled(check, install, repository.folder, record.folder)
    _warn_of_shared_environment(record)
    if found.is_needed and os.pathsep in record.worktrees:
        raise LanememError(
            f"PYTHONPATH cannot name {record.worktrees}. Set lanes.worktrees to another folder."
        )
    return found


async def _copies(repository: Repository, record: RunRecord) -> dict[str, int]:
    """The folders that hold copies of the project, each with the number of levels down to a copy's root."""
    # An install that an agent made from its worktree into a shared environment misleads all other lanes.
    copies = {str(Path(record.worktrees).parent): 2}
    for checkout in await repository.checkouts():
        copies[str(checkout)] = 0
    return copies


def _warn_of_shared_environment(record: RunRecord) -> None:
    setup = record.setup or ""
    if _INSTALLS_EDITABLE.search(setup) and not _HAS_OWN_ENVIRONMENT.search(setup):
        record.warn(
            "The set-up seems to install each worktree into an environment that you use too. Afterwards, "
            "install your checkout there again."
        )


def _expanded(commands: str, repository: Repository) -> str:
    variables = {**repository.env, "LANEMEM_CHECKOUT": str(repository.folder)}
    with_home = re.sub(r"(?<![\w/])~(?=/)", "$HOME", commands).replace('"', "")
    return Template(with_home).safe_substitute(variables)


def _interpreters(repository: Repository, folder: str, commands: str) -> dict[str, bool]:
    """Each Python that a check could use, and whether there is a sign that one does."""
    env = repository.env
    candidates = {}
    for name in (".venv", "venv"):
        for parent in (repository.folder, repository.folder / folder):
            candidates[f"{parent}/{name}/bin/python"] = f"/{name}" in commands
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if env.get(variable):
            candidates[f"{env[variable]}/bin/python"] = True
    for programs in re.findall(r"(?<![\w.])/[^\s'\";&|:]*/bin(?=/)", commands):
        candidates[f"{programs}/python"] = True
    for name in ("python", "python3", "pytest"):
        if program := shutil.which(name, path=env.get("PATH")):
            beside = os.path.join(os.path.dirname(program), "python")
            if os.path.exists(beside) or name == "pytest":
                candidates[beside] = True
            else:
                candidates[program] = True
    return {python: is_in_use for python, is_in_use in candidates.items() if os.access(python, os.X_OK)}


async def _path_of(python: str, repository: Repository) -> list[str]:
    """Empty if this Python does not start, and then no check can import anything with it."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        command = [python, "-c", _PRINT_PATH]
        try:
            await processes.run(
                command,
                repository.folder,
                repository.env,
                stdout=out,
                stderr=errors,
                timeout=_SECONDS_TO_START,
            )
        except OSError:
            return []
        out.seek(0)
        # A relative entry of PYTHONPATH is shown in full, but follows a check into its worktree by itself.
        relative = set()
        for entry in repository.env.get("PYTHONPATH", "").split(os.pathsep):
            if entry and not os.path.isabs(entry):
                relative.add(os.path.normpath(repository.folder / entry))
        entries = os.fsdecode(out.read()).split("\0")
        return [path for path in entries if os.path.isabs(path) and path not in relative]


def _read_install(python: str, path: list[str], found: EditableInstalls) -> _Install:
    install = _Install(python)
    for entry in path:
        if os.path.basename(entry).startswith("__editable__") and os.path.isdir(entry):
            found.link_trees[entry] = _targets_of(Path(entry))
        for folder in found.link_trees.get(entry, [entry]):
            root = redirect.in_copy(folder, found.copies)
            if root is not None and "/lib/python" not in f"/{root}":
                install.roots.append(root)
    for distribution, folder in _editable_distributions(path):
        if (project := redirect.in_copy(folder, found.copies)) is not None:
            install.projects.append(project)
            install.is_rebuilt |= bool(_REBUILDING.search(distribution.read_text("WHEEL") or ""))
    return install


def _editable_distributions(path: list[str]) -> Iterator[tuple[metadata.Distribution, str]]:
    for distribution in metadata.distributions(path=path):
        try:
            origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        except ValueError:
            continue
        if origin.get("dir_info", {}).get("editable"):
            yield distribution, unquote(urlsplit(origin.get("url", "")).path)


def _targets_of(link_tree: Path) -> list[str]:
    """Setuptools' strict mode makes a link to each file. The folders that those files are imported from."""
    roots = set()
    for link in link_tree.rglob("*.py"):
        target = str(link.resolve())
        name = f"/{link.relative_to(link_tree)}"
        if link.is_symlink() and target.endswith(name):
            roots.add(target.removesuffix(name))
    return sorted(roots) or [str(link_tree)]


async def _built_files(repository: Repository, install: _Install) -> list[str]:
    """Files that git ignores, in the project's packages."""
    folders = [f":(top,literal){folder}" for folder in (*install.roots, *install.projects)]
    ignored = await repository.git.fields(
        "ls-files", "-z", "-oi", "--exclude-standard", "--directory", "--", *folders
    )
    return [path for path in ignored if ((repository.folder / path).parent / "__init__.py").exists()]


def _refuse_if_misled(check: str, install: _Install, root: Path, folder: str) -> None:
    problem = f"{install.python} has the project installed in editable mode"
    if install.is_rebuilt:
        raise LanememError(
            f"{problem}, and builds it from your checkout. Leave that environment, or {_WAY_OUT}"
        )
    if install.compiled:
        raise LanememError(
            f"{problem}, with compiled code ({install.compiled}) that worktrees lack. Build it in a --setup, "
            f"list it in .worktreeinclude if no lane changes it, or {_WAY_OUT}"
        )
    if line := pythonpath.line_that_loses_it(check, root, folder, install.roots or install.projects):
        shown = printable(one_line(redact(line), _SHOWN_CHARACTERS))
        raise LanememError(
            f"{problem}, and `{shown}` does not keep PYTHONPATH, so the check would test "
            f"your checkout and not a lane's work. Let it keep $PYTHONPATH, or {_WAY_OUT}"
        )
