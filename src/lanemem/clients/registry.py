"""The clients that lanes can run, by their names."""

from importlib import import_module

from lanemem.clients.base import Client, Shell

# A new client is a subclass of `Client` in a module of this package, and a line here.
# Each is imported when it is chosen, so that checking a name loads none of them.
_CLASSES = {
    "claude": "claude.Claude",
    "codex": "codex.Codex",
    "gemini": "gemini.Gemini",
}
NAMES = tuple(_CLASSES)


def named(name: str | None) -> Client:
    """With no name, the lane runs a shell command."""
    if name is None:
        return Shell()
    module, class_name = _CLASSES[name].split(".")
    client_class: type[Client] = getattr(import_module(f"{__package__}.{module}"), class_name)
    return client_class()
