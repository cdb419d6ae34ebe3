"""Shared memory for coding agents that work in parallel."""

__version__ = "0.2.0"
__all__ = [
    "AsyncMemory",
    "AsyncProject",
    "AsyncRun",
    "Hit",
    "Hits",
    "LanememError",
    "Memory",
    "NotFound",
    "Project",
    "Run",
    "TryLater",
    "UsageError",
]

# Spelled out rather than imported: `typing` alone would slow every `lanemem add`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.api.async_memory import AsyncMemory
    from lanemem.api.async_project import AsyncProject, AsyncRun
    from lanemem.api.memory import Memory
    from lanemem.api.project import Project
    from lanemem.api.run import Run
    from lanemem.errors import LanememError, NotFound, TryLater, UsageError
    from lanemem.memory.hits import Hit, Hits

_MODULES = {
    "AsyncMemory": "api.async_memory",
    "Memory": "api.memory",
    "Project": "api.project",
    "AsyncProject": "api.async_project",
    "Run": "api.run",
    "AsyncRun": "api.async_project",
    "Hit": "memory.hits",
    "Hits": "memory.hits",
    "LanememError": "errors",
    "NotFound": "errors",
    "TryLater": "errors",
    "UsageError": "errors",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'lanemem' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"lanemem.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
