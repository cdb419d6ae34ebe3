"""Markdown files that may begin with YAML between two lines of dashes."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from lanemem import limits
from lanemem.errors import LanememError
from lanemem.text import one_line

_FRONT = re.compile(r"(?s)\s*---[ \t]*\n(|.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_FIRST_KEY = re.compile(r"\s*---[ \t]*\n\s*[\w-]+:")
# People and models write a colon into these without the quotes that YAML asks for.
_PROSE = re.compile(r"(?m)^(title|name|description|status): +([\w`].*?: .*)$")
_LONGEST = 128 * limits.KIB


class FrontMatter:
    """A value of another shape than the one that is asked for reads as a missing one."""

    def __init__(self, fields: object = None) -> None:
        self._fields: dict[str, object] = {}
        if isinstance(fields, dict):
            self._fields = {str(key).lower(): value for key, value in fields.items()}

    def text(self, key: str) -> str:
        value = self._fields.get(key)
        if not isinstance(value, str) or value in ("null", "~"):
            return ""
        return value.strip()

    def items(self, key: str) -> list[str]:
        """A list, or one line with commas."""
        value = self._fields.get(key)
        if isinstance(value, list):
            return [item for item in value if isinstance(item, str) and item.strip()]
        return [item.strip() for item in self.text(key).split(",") if item.strip()]

    def inner(self, key: str) -> FrontMatter:
        return FrontMatter(self._fields.get(key))


def split(source: str) -> tuple[FrontMatter, str]:
    """The front matter, which may be empty, and the body."""
    source = source.replace("\r\n" if "\n" in source else "\r", "\n")
    match = _FRONT.match(source)
    if match is None:
        if _FIRST_KEY.match(source):
            raise LanememError("its front matter has no closing line of three dashes.")
        return FrontMatter(), source
    limits.check_size("its front matter", match[1], _LONGEST)
    import yaml

    try:
        # This loader makes only strings, lists and mappings, so `id: 007` stays as it was typed.
        fields = yaml.load(_PROSE.sub(_quoted, match[1]), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 2 if error.problem_mark else 2
        raise LanememError(f"its front matter is not YAML (line {line}).") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise LanememError(f"its front matter is not YAML ({one_line(str(error), 60)}).") from None
    if fields is not None and not isinstance(fields, dict):  # Text between two rules.
        return FrontMatter(), source
    return FrontMatter(fields), source[match.end() :]


def _quoted(line: re.Match[str]) -> str:
    return f"{line[1]}: {json.dumps(line[2].strip(), ensure_ascii=False)}"


def joined(fields: Mapping[str, object], body: str) -> str:
    import yaml

    front = yaml.safe_dump(dict(fields), sort_keys=False, allow_unicode=True, width=_LONGEST)
    return f"---\n{front}---\n{body}\n"
