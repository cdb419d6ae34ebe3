"""What a job's table in the config may hold. It is apart from `jobs`, since pydantic is slow to import."""

from __future__ import annotations

from pydantic import ValidationInfo, field_validator

from lanemem.errors import UsageError, unknown
from lanemem.validation import Model

_POLICIES = ("once", "skip")


class JobTable(Model):
    schedule: str
    command: str
    timezone: str | None = None
    agent: str | None = None
    # A number of seconds, or a text such as 8h.
    timeout: object = None
    missed: str | None = None
    folder: str | None = None
    to: str | None = None
    user: str | None = None
    app: str | None = None

    @field_validator("*")
    @classmethod
    def _refuse_blank(cls, value: object, field: ValidationInfo) -> object:
        if isinstance(value, str) and (not value.strip() or "\0" in value):
            raise UsageError(f"{field.field_name} must be a string that is not empty.")
        return value

    @field_validator("missed")
    @classmethod
    def _refuse_unknown_policy(cls, policy: str) -> str:
        if policy not in _POLICIES:
            raise UsageError(unknown("policy for missed runs", policy, _POLICIES))
        return policy
