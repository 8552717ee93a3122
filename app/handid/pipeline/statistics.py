"""What fits the networks to a kind of image: whitening, mean maps and calibration. Shipped, or an operator's own."""

import hashlib
import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from handid.arrays import Array
from handid.features import shared_lines
from handid.matching.calibration import Calibration
from handid.names import Kind
from handid.pipeline.kinds import RECIPES
from handid.shipped import digest, shipped


@dataclass(frozen=True)
class Statistics:
    kind: Kind
    arrays: dict[str, Array]  # "<network>" is its whitening; "<network>.<region>", where present, a mean map
    calibration: Calibration

    @property
    def model_version(self) -> str:
        """Changes whenever the same regions would give another template."""
        recipe = RECIPES[self.kind]
        networks = sorted({network.name for part in recipe.parts for network in part.networks})
        version = hashlib.sha256(
            f"{self.kind} {recipe.revision} {[digest(f'{name}.onnx') for name in networks]}".encode()
        )
        if any("." in name for name in self.arrays):
            version.update(repr((shared_lines.SPACING, shared_lines.REACH, shared_lines.DAMPING)).encode())
        for name in sorted(self.arrays):
            if name.partition(".")[0] in networks:
                version.update(name.encode() + self.arrays[name].astype("<f4").tobytes())
        return version.hexdigest()[:16]

    def save(self, model_dir: Path) -> Path:
        path = fitted_path(model_dir, self.kind)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f"unfinished-{path.name}")
        np.savez(unfinished, allow_pickle=False, calibration=json.dumps(asdict(self.calibration)), **self.arrays)
        return unfinished.replace(path)


def fitted_path(model_dir: Path, kind: Kind) -> Path:
    return model_dir / "fitted" / f"{kind}.npz"


def shipped_statistics(kind: Kind) -> Statistics:
    calibration = Calibration(**json.loads(shipped("calibration.json"))[kind])
    # Only of whole hands is it known where the lines lie. Each scanner crops in its own way.
    names = ["whitening.npz", *["hand_means.npz"] * (kind == "hand")]
    arrays = {key: array for name in names for key, array in np.load(io.BytesIO(shipped(name))).items()}
    return Statistics(kind, arrays, calibration)


def load_statistics(model_dir: Path, kind: Kind) -> Statistics:
    if not fitted_path(model_dir, kind).exists():
        return shipped_statistics(kind)
    arrays = dict(np.load(fitted_path(model_dir, kind)))
    return Statistics(kind, arrays, Calibration(**json.loads(arrays.pop("calibration").item())))
