"""Running the pinned clients: empty environment, scratch HOME, invented key, loopback only."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from model_server import PORT
from support import PATIENT_HOOKS, ROOT, skip_without

_PACKAGES = ROOT / ".tools/clients/node_modules"
_PROGRAMS = {
    "claude": "@anthropic-ai/claude-code-linux-*/claude",
    "codex": "@openai/codex-linux-*/vendor/*/bin/codex",
    "gemini": "@google/gemini-cli/bundle/gemini.js",
}
_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "model": {"name": "gemini-2.5-pro"},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False},
}
_CODEX_CONFIG = f"""\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
sandbox_workspace_write = {{ exclude_slash_tmp = true, exclude_tmpdir_env_var = true }}

[features]
plugins = false
remote_plugin = false
apps = false
daemon_auto_start = false
daemon_updates = false

[model_providers.scripted]
name = "scripted"
base_url = "http://127.0.0.1:{PORT}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


@functools.cache
def _namespace_command():
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    command = [
        shutil.which("unshare") or "unshare",
        *as_root,
        "-n",
        "-p",
        "-f",
        "--mount-proc",
        "--kill-child",
    ]
    try:
        return command if subprocess.run([*command, "true"], capture_output=True).returncode == 0 else None
    except OSError:
        return None


def _as_ourselves():
    """Root in the namespace only raises loopback. Codex keeps a folder under /tmp for each user id."""
    ids = [f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"]
    return [shutil.which("unshare"), *ids] if os.geteuid() else []


class Outcome:
    def __init__(self, record):
        self.results = record["results"]
        self._requests = record["requests"]

    def requests(self, script):
        """What the model was sent, as text."""
        return [request["body"] for request in self._requests if request["script"] == script]


class Clients:
    def __init__(self, folder):
        if not _namespace_command():
            skip_without(
                "the real clients run only in a network namespace, and `unshare -n` is not allowed here"
            )
        self.home, self._job = folder / "user", folder / "job.json"
        programs = self.home / "bin"
        programs.mkdir(parents=True)
        for name, pattern in _PROGRAMS.items():
            found = sorted(_PACKAGES.glob(pattern), key=lambda path: len(str(path)))
            if not found:
                skip_without(f"the pinned {name} is missing. Install npm and run `make test`")
            (programs / name).symlink_to(found[0])
        (programs / "node").symlink_to(shutil.which("node"))
        (self.home / ".gemini").mkdir()
        (self.home / ".gemini/settings.json").write_text(json.dumps(_GEMINI_SETTINGS))
        (self.home / ".codex").mkdir()
        self.codex_config = self.home / ".codex/config.toml"
        self.codex_config.write_text(_CODEX_CONFIG)
        self.env = {
            "HOME": str(self.home),
            # The pinned copies come first, so that no other can be run.
            "PATH": os.pathsep.join(
                (str(programs), str(Path(shutil.which("git")).parent), "/usr/bin", "/bin")
            ),
            "LANG": "C.UTF-8",
            **PATIENT_HOOKS,
            "SCRIPTED_KEY": "invented",
            "GEMINI_API_KEY": "invented",
            "GOOGLE_GEMINI_BASE_URL": f"http://127.0.0.1:{PORT}",
            "ANTHROPIC_API_KEY": "invented",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORT}",
            "CLAUDE_CODE_TMPDIR": str(self.home),
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            **{f"DISABLE_{name}": "1" for name in ("TELEMETRY", "AUTOUPDATER", "ERROR_REPORTING")},
        }

    def run(self, scripts, *commands, env=None):
        """Each command is its words and its standard input. They run in turn, in the current folder."""
        commands = [([*_as_ourselves(), *command], stdin) for command, stdin in commands]
        job = {"scripts": scripts, "commands": commands, "cwd": os.getcwd(), "env": self.env | (env or {})}
        self._job.write_text(json.dumps(job))
        command = [*_namespace_command(), sys.executable, str(ROOT / "tests/model_server.py"), str(self._job)]
        subprocess.run(command, env={}, check=True, stdin=subprocess.DEVNULL)
        return Outcome(json.loads(self._job.with_suffix(".out").read_text()))

    def trust_project(self, folder):
        """What a user does when Codex asks."""
        with open(self.codex_config, "a") as file:
            file.write(
                f'\n[projects.{json.dumps(str(folder), ensure_ascii=False)}]\ntrust_level = "trusted"\n'
            )
