"""How well a capture will match, from 0 to 100, and what would make it better."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handid.capture.regions import Region
from handid.capture.skin import BRIGHTEST, blur
from handid.errors import ImageRefused

ADVICE = {
    "too_far": "Move closer: the hand is too small in the picture.",
    "blurred": "The picture is blurred. Hold still and let the camera focus.",
    "too_dark": "The picture is too dark. Add light.",
    "overexposed": "The picture is overexposed. Move out of direct light, or turn off the flash.",
    "noisy": "The picture is too grainy to show the skin's lines. Add light.",
    "no_texture": "Too little skin with lines on it is visible. Show bare skin, with nothing over it.",
    "open_hand": "Open your hand and hold the fingers straight.",
    "face_camera": "Hold the hand flat, square to the camera.",
    "show_palm": "This is the back of the hand. Show the palm.",
    "show_back": "This is the palm. Show the back of the hand.",
    "one_hand": "The photo shows more than one hand. Show one hand only.",
    "whole_hand": "Keep the whole hand in the picture.",
}
ADVISE_BELOW = 0.6


def refusal(error: type[ImageRefused], *advice: str, **fields: object) -> ImageRefused:
    return error(" ".join(ADVICE[code] for code in advice[:2]), advice=_spelled_out(advice), **fields)


def _spelled_out(advice: Sequence[str]) -> list[dict[str, str]]:
    return [{"code": code, "message": ADVICE[code]} for code in advice]


@dataclass(frozen=True)
class Quality:
    value: int
    advice: list[str]  # keys of ADVICE, most pressing first

    def described(self) -> dict[str, object]:
        return {"quality": self.value, "advice": _spelled_out(self.advice)}


def measure(region: Region) -> dict[str, float]:
    core, skin = region.shape.core, region.skin
    shown, valid = region.mask[core] > 0, skin.valid[core] > 0
    grey = skin.grey[core][shown] if shown.any() else skin.grey[core]
    # Three octaves: grain, the lines that are matched, and folds.
    detail = skin.detail[core]
    fine, middle = blur(detail, 0.8), blur(detail, 1.8)
    grain, lines, folds = (
        np.abs(band[valid]).mean() if valid.any() else 0 for band in (detail - fine, fine - middle, middle)
    )
    return {
        "area": float(valid.mean()),
        "resolution": region.resolution,
        "brightness": float(grey.mean()),
        "burnt": float((grey >= BRIGHTEST).mean()),
        "sharpness": float(lines / (folds + 1e-9)),
        "grain": float(grain / (folds + 1e-9)),
    }


def _marks(region: Region) -> dict[str, float]:
    """Each possible fault, from 0 (hopeless) to 1 (absent)."""
    measured = measure(region)

    def mark(name: str, hopeless: float, good: float) -> float:
        return float(np.clip((measured[name] - hopeless) / (good - hopeless), 0, 1))

    marks = {
        "too_far": mark("resolution", 0.1, 0.8),
        "too_dark": mark("brightness", 5, 50),
        "overexposed": mark("burnt", 0.8, 0.1),
        "no_texture": mark("area", 0.15, 0.8),
    }
    if measured["area"] > 0.15:
        marks |= {"blurred": mark("sharpness", 0.1, 0.38), "noisy": mark("grain", 2.6, 1.0)}
    return marks


def assess(regions: list[Region], pose_advice: list[str]) -> Quality:
    """Judged on the better half of the regions: a hand back does not need all four knuckles."""
    ranked = sorted(map(_marks, regions), key=lambda marks: -np.prod(list(marks.values())))
    marks = ranked[(len(ranked) - 1) // 2]
    faults = sorted((fault for fault in marks if marks[fault] < ADVISE_BELOW), key=marks.__getitem__)
    value = 100 * np.prod(list(marks.values())) * 0.85 ** len(pose_advice)
    return Quality(round(value), faults + pose_advice)
