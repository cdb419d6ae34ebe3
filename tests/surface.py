"""All that programs may rely on, as one line for each thing."""

import inspect

import anyio

import lanemem
from lanemem.config import KEYS
from lanemem.web.pages import ROUTES
from make_reference import commands
from mcp_support import in_process

# Objects whose keys are data, and not field names.
_MAPS = ("explain", "stores", "problems", "checks", "withheld", "code_marks", "imported", "extra")
# How the library's classes are built. A program gets a run from its project, and only the page reads records.
_INNER_BASES = ("Generic", "Part", "Twin")
_INNER_METHODS = ("AsyncProject.__getattr__", "AsyncRun.__init__", "Run.__init__", "Run.records")


def of_commands():
    for words, command in commands():
        name = " ".join(words)
        yield f"command {name} needs [{' '.join(p.opts[0] for p in command.params if p.required)}]"
        for position, argument in enumerate(p for p in command.params if p.param_type_name == "argument"):
            yield f"command {name} argument {position}{'...' * (argument.nargs == -1)}"
        for option in (p for p in command.params if p.param_type_name == "option"):
            for flag in (*option.opts, *option.secondary_opts):
                yield f"command {name} {flag}{'' if option.is_flag else ' VALUE'}"


def of_answers(answers):
    for command, value in answers:
        root = f"[{value['type']}]" if command == "export" else ""
        yield from (f"json {command} {path}" for path in _paths(value, root))


def _paths(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict):
        name = path.rpartition(".")[2]
        for key, inner in value.items():
            step = f"{path}.{'*' if name in _MAPS or 'by_' in name else key}"
            yield step
            yield from _paths(inner, step)


def of_mcp():
    async def ask():
        async with in_process() as default, in_process("all") as client:
            return await default.list_tools(), await client.list_tools(), await client.list_resources()

    default, everything, resources = anyio.run(ask)
    yield from (f"tool {tool.name} by default" for tool in default.tools)
    yield from (f"resource {resource.uri}" for resource in resources.resources)
    for tool in everything.tools:
        yield f"tool {tool.name} needs [{' '.join(tool.input_schema.get('required', ()))}]"
        for name, field in tool.input_schema["properties"].items():
            for choice in field.get("enum", [field["type"]]):
                yield f"tool {tool.name} {name} {choice}"


def of_library():
    for name in lanemem.__all__:
        thing = getattr(lanemem, name)
        for base in thing.__mro__[1:]:
            if base.__name__ not in _INNER_BASES:
                yield f"library {name} is a {base.__name__}"
        yield from (f"library {name}.{field}" for field in inspect.get_annotations(thing))
        for member, function in inspect.getmembers(thing, inspect.isfunction):
            # Since Python 3.14, a class has a function that gives its annotations.
            is_public = member[0] != "_" or (member.endswith("__") and not member.startswith("__annotate"))
            if is_public and f"{name}.{member}" not in _INNER_METHODS:
                yield from (f"library {name}.{member} {fact}" for fact in _signature(function))
    filters = inspect.getmodule(lanemem.Memory).Filters
    yield from (f"library filter {name}" for name in filters.__annotations__)


def _signature(function):
    parameters = list(inspect.signature(function).parameters.values())[1:]
    needed = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"needs [{' '.join(needed)}]{' and is awaited' * inspect.iscoroutinefunction(function)}"
    for position, parameter in enumerate(parameters):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{parameter.name} at {position}"
        if parameter.default is not parameter.empty:
            yield f"{parameter.name}={parameter.default!r}"


def of_the_rest():
    yield from (f"route {route}" for route in ROUTES)
    yield from (f"setting {key}" for key in KEYS)
