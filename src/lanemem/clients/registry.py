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
# How the well-known agents are started to speak the Agent Client Protocol. With `acp` the user says how.
ACP_AGENTS = {
    "acp": (),
    "auggie": ("auggie", "--acp"),
    "copilot": ("copilot", "--acp"),
    "cursor": ("cursor-agent", "acp"),
    "goose": ("goose", "acp"),
    "kimi": ("kimi", "acp"),
    "opencode": ("opencode", "acp"),
    "qwen": ("qwen", "--acp"),
    "vibe": ("vibe-acp",),
}
NAMES = (*_CLASSES, *ACP_AGENTS)


def named(name: str | None) -> Client:
    """With no name, the lane runs a shell command."""
    if name is None:
        return Shell()
    if name in ACP_AGENTS:
        from lanemem.clients.acp import Acp

        return Acp(ACP_AGENTS[name])
    module, class_name = _CLASSES[name].split(".")
    client_class: type[Client] = getattr(import_module(f"{__package__}.{module}"), class_name)
    return client_class()
