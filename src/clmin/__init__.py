"""clmin's Python API: `load`, `shrink` and `emit`. docs/python.md has examples."""

import importlib
from typing import TYPE_CHECKING, Any

from clmin.errors import BadInput, ClminError, DidNotFail, MachineLacks

if TYPE_CHECKING:
    from clmin.public import emit, load, shrink
    from clmin.render.result import Result
    from clmin.trace.model import Trace

__all__ = [
    "BadInput",
    "ClminError",
    "DidNotFail",
    "MachineLacks",
    "Result",
    "Trace",
    "emit",
    "load",
    "shrink",
]


def __getattr__(name: str) -> Any:
    """The package's own build imports this module before its dependencies exist, so nothing loads early."""
    if name not in __all__:
        raise AttributeError(f"module 'clmin' has no attribute {name!r}")
    return getattr(importlib.import_module("clmin.public"), name)
