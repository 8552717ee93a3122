"""The files in models/, checked against their manifest."""

import hashlib
import json
from functools import cache
from importlib.resources import files

from handid.errors import SetupError
from handid.names import Device
from handid.runtime import Graph

FOLDER = files("handid.models")


def digest(name: str) -> str:
    return str(json.loads((FOLDER / "manifest.json").read_bytes())[name]["sha256"])


def shipped(name: str) -> bytes:
    data = (FOLDER / name).read_bytes()
    if hashlib.sha256(data).hexdigest() != digest(name):
        raise SetupError(f"The model file {name} is damaged. Install handid again.")
    return data


@cache
def shipped_graph(name: str, device: Device) -> Graph:
    return Graph(shipped(f"{name}.onnx"), device)
