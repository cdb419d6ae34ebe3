"""Checking what people and agents write against a model. Importing this takes a tenth of a second."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from lanemem.errors import UsageError, unknown

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

_EXPECTED = {
    "string_type": "a string",
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "list_type": "a list",
    "dict_type": "a table of keys and values",
    "model_type": "a table of keys and values",
}


class Model(BaseModel):
    """No value is converted to another type, and a misspelt key is refused with a suggestion.

    A validator may raise a UsageError, whose message is then passed on as it is.
    """

    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: object) -> object:
        if isinstance(data, dict) and cls.model_config.get("extra") == "forbid":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise UsageError(unknown("key", key, known))
        return data


M = TypeVar("M", bound=BaseModel)


def parse(model: type[M], data: object) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise UsageError(_explained(error.errors()[0])) from None


def _explained(fault: ErrorDetails) -> str:
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, UsageError):
        return str(cause)
    key = "it"
    for step in fault["loc"]:
        if isinstance(step, str):
            key = step
        else:
            key = f"item {step + 1} of {key}"
    if fault["type"] == "missing":
        return f"{key} is missing. Give it a value."
    if fault["type"] in _EXPECTED:
        return f"{key} must be {_EXPECTED[fault['type']]}."
    return f"{key} {fault['msg'].removeprefix('Input ').replace('should', 'must', 1)}."
