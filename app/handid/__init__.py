"""Enroll, verify and identify people from a photo of a palm or a knuckle."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from handid.client import AsyncClient, Client
    from handid.comparing import compare
    from handid.errors import HandidError

# Otherwise ONNX Runtime reports to Microsoft, from a thread that would also make forking unsafe. It reads this once.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["AsyncClient", "Client", "HandidError", "compare"]
_HOMES = {"AsyncClient": "client", "Client": "client", "HandidError": "errors", "compare": "comparing"}


def __getattr__(name: str) -> object:
    # Loaded on first use, so that the command line starts quickly and the client never loads the models.
    if name not in _HOMES:
        raise AttributeError(f"module 'handid' has no attribute {name!r}")
    return getattr(import_module(f"handid.{_HOMES[name]}"), name)
