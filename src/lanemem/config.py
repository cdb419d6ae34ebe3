"""Settings. Arguments win over the environment, which wins over `<home>/config.toml`."""

from __future__ import annotations

import json
import os

from lanemem import children, files, limits
from lanemem.errors import LanememError, UsageError, unknown
from lanemem.home import Home, global_home_path
from lanemem.identity import MAIN, Identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

# Each setting's type and default. Numbers may not be negative.
KEYS: dict[str, tuple[type, Any]] = {
    "agent": (str, MAIN),
    "run": (str, None),
    "lane": (str, None),
    "user": (str, None),
    "app": (str, None),
    "audience": (str, "direct"),
    "session": (str, None),
    "timezone": (str, None),
    "context.budget": (int, 8000),
    "cron": (dict, {}),
    "dream.every": (float, 1800),
    "dream.command": (str, None),
    "dream.client": (str, None),
    "dream.model": (str, None),
    "dream.timeout": (float, 600),
    "fixes.learn": (bool, True),
    "heartbeat.checks": (dict, {}),
    "heartbeat.default_interval": (str, "4h"),
    "heartbeat.wait": (float, 60),
    "history.follow": (bool, True),
    "inbox.notify": (str, None),
    "posts.claim_seconds": (float, 900),
    "workspace.allow_tracked": (bool, False),
    "hooks.capture_days": (float, 30),
    "hooks.check_claims": (bool, True),
    "mcp.tools": (list, []),
    "memory.kinds": (list, []),
    "recall.stale_days": (float, 30),
    "recall.semantic": (bool, False),
    "recall.model": (str, "Xenova/all-MiniLM-L6-v2"),
    "recall.wait": (float, 10),
    "redis.url": (str, None),
    "redis.namespace": (str, None),
    "redis.timeout": (float, 2),
    "lanes.max_parallel": (int, None),
    "lanes.max_attempts": (int, 3),
    "lanes.merge_attempts": (int, 2),
    "lanes.start_from_base": (bool, False),
    "lanes.stagger": (float, 3),
    "lanes.backoff": (float, 30),
    "lanes.longest_wait": (float, 21_600),
    "lanes.repeat_setup": (bool, True),
    "lanes.trust_hooks": (bool, False),
    "lanes.acp_allow": (str, "read search think edit delete move execute"),
    "lanes.monthly_cap": (float, None),
    "lanes.silence_timeout": (float, 1800),
    "lanes.attempt_timeout": (float, 3600),
    "lanes.check_timeout": (float, 1800),
    "lanes.worktrees": (str, None),
    "runners.timeout": (float, 20),
}
_AUDIENCES = ("direct", "shared")
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_EXPECTED = {
    str: "a string that is not empty",
    bool: "true or false",
    list: "a list of strings",
    dict: "a table of strings and numbers, or of such tables",
    float: "a number, 0 or more",
    int: "a whole number, 1 or more",
}

_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
# A key of TOML begins a line, a table's heading or a member of an inline table.
_TOO_DEEP_KEY = rf"(?m)(?:^|[\[{{,])(?:{_KEY_PART}\.){{{limits.NESTING}}}"


class Settings:
    """A home, an identity and the value of every key, fixed when they are made."""

    def __init__(
        self,
        home: Home | str | os.PathLike[str] | None = None,
        environment: Mapping[str, str] = os.environ,
        /,
        **given: object,
    ) -> None:
        if not isinstance(home, Home):
            home = Home(home)
        self.home = home
        arguments = {key: value for key, value in given.items() if value is not None}
        self._values = {key: default for key, (_, default) in KEYS.items()}
        self._values.update(_from_file(self.home))
        self._values.update(_from_environment(environment, overridden=set(arguments)))
        self._values.update(arguments)
        # Whether nothing is to be recalled or injected. Only a run decides that, so it is no key.
        self.no_memory = children.NO_MEMORY in environment
        self.is_global = False
        self._identify()

    def of_global_home(self) -> Settings:
        """The same agent and user in that user's own home. The project's settings stay behind."""
        path = global_home_path()
        who = {key: self[key] for key in ("agent", "user", "audience", "recall.wait")}
        other = Settings(Home(path, folder=path), {}, **who)
        other.no_memory = self.no_memory
        other.is_global = True
        return other

    def replaced(self, **values: object) -> Settings:
        """A copy in which even None takes the place of what was set."""
        other = object.__new__(Settings)
        other.home = self.home
        other.no_memory = self.no_memory
        other.is_global = self.is_global
        other._values = self._values | values
        other._identify()
        return other

    def _identify(self) -> None:
        if self["audience"] not in _AUDIENCES:
            raise UsageError(unknown("audience", self["audience"], _AUDIENCES))
        self.identity = Identity(
            self["agent"], self["run"], self["lane"], self["user"], self["app"], self["audience"] == "shared"
        )

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    @property
    def uses_redis(self) -> bool:
        if (self["redis.url"] is None) != (self["redis.namespace"] is None):
            raise UsageError(
                "Redis needs both LANEMEM_REDIS_URL and LANEMEM_REDIS_NAMESPACE (or url and namespace under "
                "[redis]), so that two projects never share a queue by accident."
            )
        return self["redis.url"] is not None


def variable(key: str) -> str:
    return "LANEMEM_" + key.replace(".", "_").upper()


def parse_toml(source: str, path: object) -> dict[str, Any]:
    import re
    import tomllib

    # tomllib's time and memory grow with the square of a key's parts: 16 KiB of them take 250 MB.
    if found := re.search(_TOO_DEEP_KEY, source):
        line = source.count("\n", 0, found.start()) + 1
        raise LanememError(f"{path} has a dotted key of more than {limits.NESTING} parts, on line {line}.")
    try:
        return tomllib.loads(source)
    except ValueError as error:  # Also of a number with more digits than Python converts.
        raise LanememError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise LanememError(f"{path} is nested too deeply.") from None


def _from_environment(environment: Mapping[str, str], overridden: set[str]) -> dict[str, object]:
    values = {}
    for key, (kind, _) in KEYS.items():
        raw = environment.get(variable(key))
        if raw is None or key in overridden:
            continue
        values[key] = _convert(kind, raw)
        if not _is_valid(kind, values[key]):
            raise UsageError(f"{variable(key)} must be {_EXPECTED[kind]}. Correct it or unset it.")
    return values


def _convert(kind: type, raw: str) -> object:
    if kind is dict:
        try:
            return json.loads(raw)
        except (ValueError, RecursionError):
            return None
    if kind is list:
        return [part.strip() for part in raw.split(",") if part.strip()]
    if kind is bool:
        return _TRUTH.get(raw.lower())
    try:
        return kind(raw)
    except ValueError:
        return None


def _is_valid(kind: type, value: object) -> bool:
    if kind is dict:
        return isinstance(value, dict) and all(
            isinstance(item, str | int | float) or _is_valid(dict, item) for item in value.values()
        )
    if kind is list:
        return isinstance(value, list) and all(_is_valid(str, item) for item in value)
    if kind is bool:
        return isinstance(value, bool)
    if kind is str:
        return isinstance(value, str) and bool(value.strip())
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    if kind is int:
        return isinstance(value, int) and value >= 1
    return 0 <= value < 1e12


def _from_file(home: Home) -> dict[str, object]:
    if not os.path.exists(home.config):
        return {}
    source = files.read_text(home.config, limits.SETTINGS_FILE)
    # Importing tomllib would make `add` half as slow again, so the parsed file is kept as JSON.
    cache_path = home.config_cache
    cache = files.read_state(cache_path)
    if cache.get("source") == source:
        return _checked(cache["values"], home.config)
    values = _checked(_flatten(parse_toml(source, home.config)), home.config)
    try:  # noqa: SIM105 - a home that cannot be written only loses the speed-up
        files.write_state(cache_path, {"source": source, "values": values})
    except OSError:
        pass
    return values


def _flatten(document: dict[str, object]) -> dict[str, object]:
    values = {}
    for name, value in document.items():
        if isinstance(value, dict) and name not in KEYS:
            for key, inner in value.items():
                values[f"{name}.{key}"] = inner
        else:
            values[name] = value
    return values


def _checked(values: dict[str, object], path: str) -> dict[str, object]:
    for key, value in values.items():
        if key not in KEYS:
            raise LanememError(f"{path}: {unknown('setting', key, KEYS)}")
        if not _is_valid(KEYS[key][0], value):
            raise LanememError(f"{path}: {key} must be {_EXPECTED[KEYS[key][0]]}.")
    return values
