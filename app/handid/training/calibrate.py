"""Takes the population statistics in models/ from real data sets. No image, and nothing cut from one, is kept."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from handid.capture.sample import Sample
from handid.capture.side import line_pattern
from handid.evaluation import benchmark, files, fitting
from handid.evaluation.mean_maps import mean_maps
from handid.evaluation.options import Options
from handid.matching.calibration import Calibration
from handid.matching.matcher import Matcher
from handid.names import Kind
from handid.pipeline.recogniser import Recogniser
from handid.training import surfaces
from handid.training.manifest import record

GENERATED_IDENTITIES = 120
# In strangers' deviations. The sets behind a calibration are too few to stand for all cameras.
ALLOWANCE: dict[Kind, float] = {
    "hand": 0.35,
    "palm": 0.2,
    "hand_back": 0.3,
    "finger": 0.3,
    "knuckle": 0.55,
    "knuckle_3d": 1.0,
    "palm_3d": 1.0,
    "fingerprint_3d": 1.5,
}


def _captures(recogniser: Recogniser, kind: Kind, folder: Path) -> fitting.Captures:
    return fitting.captures_of(recogniser, kind, benchmark.load(files.in_folder(folder), Options(kind=kind)))


def _generated(recogniser: Recogniser, kind: Kind) -> fitting.Captures:
    stacks = (
        surfaces.lit_stack(surfaces.height_map(kind, identity, 0), identity) for identity in range(GENERATED_IDENTITIES)
    )
    samples = (Sample(stack, surfaces.LIGHTS) for stack in stacks)
    return [(str(number), recogniser.examine(kind, sample, enrolling=True)[0]) for number, sample in enumerate(samples)]


def calibration_of(matcher: Matcher, kind: Kind, sets: list[fitting.Captures]) -> Calibration:
    fitted = fitting.calibrate(matcher, sets)
    return replace(fitted, fused=[round(knot + ALLOWANCE[kind], 4) for knot in fitted.fused])


def write_calibration(recogniser: Recogniser, out: Path, kind: Kind, folders: Sequence[Path]) -> None:
    sets = [_captures(recogniser, kind, folder) for folder in folders]
    names = [folder.name for folder in folders]
    if kind in surfaces.SHAPES:
        sets, names = [*sets, _generated(recogniser, kind)], [*names, "generated surfaces"]
    path = out / "calibration.json"
    calibrations = json.loads(path.read_text()) | {
        kind: asdict(replace(calibration_of(recogniser.matchers[kind], kind, sets), sets=names))
    }
    lines = (f"  {json.dumps(name)}: {json.dumps(fitted)}" for name, fitted in calibrations.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    record(out, path.name, "Quantiles of strangers' evidence on the sets that each entry names")


def write_hand_means(recogniser: Recogniser, out: Path, folders: Sequence[Path]) -> None:
    captures = [capture for folder in folders for _, capture in _captures(recogniser, "hand", folder)]
    np.savez(out / "hand_means.npz", allow_pickle=False, **mean_maps(recogniser.matchers["hand"], captures))
    record(out, "hand_means.npz", f"Mean feature map of the palms of {', '.join(folder.name for folder in folders)}")


def write_palm_pattern(recogniser: Recogniser, out: Path, palms: Sequence[Path], backs: Sequence[Path]) -> None:
    def mean_pattern(kind: Kind, region: int, folders: Sequence[Path]) -> np.ndarray:
        captures = [capture for folder in folders for _, capture in _captures(recogniser, kind, folder)]
        return np.mean([line_pattern(capture.regions[region]) for capture in captures], axis=0)  # type: ignore[no-any-return]

    difference = mean_pattern("hand", 0, palms) - mean_pattern("hand_back", -1, backs)
    np.save(out / "palm_pattern.npy", difference / np.linalg.norm(difference))
    names = [", ".join(folder.name for folder in side) for side in (palms, backs)]
    record(out, "palm_pattern.npy", f"Mean line directions of {names[0]}, less those of {names[1]}")
