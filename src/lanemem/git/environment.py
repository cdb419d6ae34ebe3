"""The environment that git gets: nothing inherited may aim it elsewhere or change what it does."""

import re
from collections.abc import Mapping

# Many are set inside a git hook, and would aim every command at the user's checkout. What stays is
# who commits, where the config is, how to reach a remote, and names that are not git's at all.
_DROPPED = re.compile(
    r"GIT_(?:DIR|WORK_TREE|IMPLICIT_WORK_TREE|COMMON_DIR|PREFIX|INTERNAL_SUPER_PREFIX|INDEX_FILE|INDEX_VERSION"
    r"|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|NAMESPACE|CEILING_DIRECTORIES"
    r"|GRAFT_FILE|SHALLOW_FILE|REPLACE_REF_BASE|NO_REPLACE_OBJECTS|REFERENCE_BACKEND|ATTR_SOURCE"
    r"|CONFIG|CONFIG_COUNT|CONFIG_(?:KEY|VALUE)_\d+|(?:AUTHOR|COMMITTER)_DATE|REFLOG_ACTION"
    r"|\w+_PATHSPECS|EXTERNAL_DIFF|DIFF_OPTS|LFS_SKIP_SMUDGE|TRACE\w*|TEST_\w+|REDIRECT_\w+)"
)
_IDENTITY = re.compile(r"GIT_(?:AUTHOR|COMMITTER)_(?:NAME|EMAIL)")
_PARAMETERS = "GIT_CONFIG_PARAMETERS"

NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_MERGE_AUTOEDIT": "no",
    "GIT_ASKPASS": "false",
    "GCM_INTERACTIVE": "never",
}


def cleaned(inherited: Mapping[str, str]) -> dict[str, str]:
    kept = {}
    for name, value in inherited.items():
        is_blank_identity = _IDENTITY.fullmatch(name) and not value.strip()
        if not (_DROPPED.fullmatch(name) or is_blank_identity):
            kept[name] = value
    if numbered := _numbered_settings(inherited):
        kept[_PARAMETERS] = " ".join([*numbered, kept.get(_PARAMETERS, "")]).strip()
    return kept


def with_settings(env: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """As `git -c` passes them on. They outrank all files, and the settings that `env` has already."""
    parameters = [_parameter(key, value) for key, value in settings.items()]
    return {**env, _PARAMETERS: " ".join([env.get(_PARAMETERS, ""), *parameters]).strip()}


def config_file(settings: Mapping[str, str]) -> str:
    lines = []
    for key, value in settings.items():
        section, name = key.split(".")
        escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines.append(f'[{section}]\n\t{name} = "{escaped}"\n')
    return "".join(lines)


def literal_pattern(path: str) -> str:
    """A path, as an ignore file or an `includeIf` matches it and nothing else."""
    return re.sub(r"([*?\[\\ ])", r"\\\1", path).replace("\n", "?")


def _numbered_settings(inherited: Mapping[str, str]) -> list[str]:
    """Codex takes variables with KEY in their name out of its shell, after which git refuses to run."""
    parameters = []
    count = inherited.get("GIT_CONFIG_COUNT", "")
    if not count.isdecimal():
        return []
    for number in range(min(int(count), len(inherited))):
        if key := inherited.get(f"GIT_CONFIG_KEY_{number}"):
            parameters.append(_parameter(key, inherited.get(f"GIT_CONFIG_VALUE_{number}", "")))
    return parameters


def _parameter(key: str, value: str) -> str:
    return f"{_quoted(key)}={_quoted(value)}"


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"
