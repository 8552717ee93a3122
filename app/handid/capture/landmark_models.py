"""Google's MediaPipe hand models (Apache-2.0): fetched once, checked, and cached as ONNX."""

import hashlib
import logging
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from filelock import FileLock

from handid.errors import SetupError

log = logging.getLogger(__name__)

PACKAGE = "mediapipe==0.10.21"
# The models are the same on every platform, and this is the one build that is sure to hold them.
BUILD = ["--python-version", "3.11", "--platform", "manylinux_2_28_x86_64", "--only-binary", ":all:"]
SHA256 = {
    "palm_detection_full": "1b14e9422c6ad006cde6581a46c8b90dd573c07ab7f3934b5589e7cea3f89a54",
    "hand_landmark_lite": "048edd3645c9bf7397d19a9f6e3a42957d6e414c9bea6598030a2e9b624156e6",
    "hand_landmark_full": "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
}


def ensure(model_dir: Path) -> dict[str, Path]:
    """The ONNX file of each model, made first if it is missing."""
    paths = {name: model_dir / f"{name}.onnx" for name in SHA256}
    if not all(path.exists() for path in paths.values()):
        model_dir.mkdir(parents=True, exist_ok=True)
        with FileLock(model_dir / "fetch.lock"), tempfile.TemporaryDirectory(dir=model_dir) as scratch:
            if missing := [name for name, path in paths.items() if not path.exists()]:
                wheel = next(model_dir.glob("mediapipe-0.10.21-*.whl"), None) or _download(Path(scratch), model_dir)
                for name in missing:
                    unfinished = Path(scratch, name)
                    unfinished.write_bytes(_converted(wheel, name))
                    unfinished.replace(paths[name])
    return paths


def at_any_size(detector: Path) -> bytes:
    """The palm detector with the size of its input left open. It is all convolutions, so a small image costs little."""
    import onnx  # slow to import, and needed only for whole hands
    from onnx import numpy_helper

    model = onnx.load(detector)
    weights = {weight.name: weight for weight in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Reshape":
            shape = weights[node.input[1]]
            shape.CopyFrom(numpy_helper.from_array(np.array([0, -1, numpy_helper.to_array(shape)[-1]]), shape.name))
    for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_param = "side"
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[1].dim_param = "anchors"
    return bytes(model.SerializeToString())


def _download(folder: Path, model_dir: Path) -> Path:
    log.info("Fetching the hand landmark models (36 MB, once) into %s", model_dir)
    arguments = ["download", "--no-deps", *BUILD, PACKAGE]
    result = subprocess.run([sys.executable, "-m", "pip", *arguments, "--dest", folder], capture_output=True, text=True)
    if result.returncode:
        raise SetupError(
            "The hand landmark models could not be fetched. On a machine with a network run "
            f"`pip {' '.join(arguments)}` and put the file in {model_dir}. "
            f"pip said: {result.stderr.strip()[-300:]}"
        )
    return next(folder.glob("*.whl"))


def _converted(wheel: Path, name: str) -> bytes:
    from handid.capture.tflite_import import convert  # slow to import, and needed only once

    with zipfile.ZipFile(wheel) as archive:
        flatbuffer = archive.read(f"mediapipe/modules/{name.rpartition('_')[0]}/{name}.tflite")
    if hashlib.sha256(flatbuffer).hexdigest() != SHA256[name]:
        raise SetupError(f"{name}.tflite in {wheel.name} is not the published model. Fetch {PACKAGE} again.")
    return convert(flatbuffer)
