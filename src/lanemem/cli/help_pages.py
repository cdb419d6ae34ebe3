"""`--help` that says what an option takes in plain words, where typer would print a Python type."""

import re
from typing import Any

from typer.core import TyperCommand, TyperGroup

_WORDS = {"int": "INTEGER", "float": "NUMBER", "path": "PATH"}


class PlainCommand(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_plain_values(super().get_params(ctx))


class PlainGroup(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_plain_values(super().get_params(ctx))


def _with_plain_values(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        # Older versions of typer have no such method, and print plain words already.
        if hasattr(parameter, "display_type_rich"):
            parameter.display_type_rich = lambda ctx, parameter=parameter: _value_name(parameter, ctx)
    return parameters


def _value_name(parameter: Any, ctx: Any) -> str | None:
    if parameter.param_type_name == "argument" or parameter.is_flag:
        return None
    if parameter.metavar:
        return str(parameter.metavar)
    shown: str = parameter.display_type(ctx)
    if "|" in shown:  # A list of choices.
        return shown
    for word in re.findall(r"\w+", shown.lower()):
        if word in _WORDS:
            return _WORDS[word]
    return "TEXT"
