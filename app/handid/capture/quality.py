"""How well a capture will match, from 0 to 100, and what would make it better."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from handid.arrays import Array
from handid.capture.regions import Capture, Region
from handid.capture.skin import BRIGHTEST, blur
from handid.errors import ImageRefused, WrongSide

ADVICE = {
    "too_far": "Move closer: the hand is too small in the picture.",
    "blurred": "The picture is blurred. Hold still and let the camera focus.",
    "too_dark": "The picture is too dark. Add light.",
    "overexposed": "The picture is overexposed. Move out of direct light, or turn off the flash.",
    "noisy": "The picture is too grainy to show the skin's lines. Add light.",
    "glare": "The skin is shiny. Dry it, or turn it away from the light.",
    "uneven_light": "Part of the hand is in shadow. Use even light.",
    "faint_lines": "The palm's main lines are hard to see. Hold it flat and still, in even light.",
    "no_texture": "Too little skin with lines on it is visible. Show bare skin, with nothing over it.",
    "not_skin": "This does not look like skin. Show a bare hand.",
    "open_hand": "Open your hand and hold the fingers straight.",
    "face_camera": "Hold the hand flat, square to the camera.",
    "show_palm": "This is the back of the hand. Show the palm.",
    "show_back": "This is the palm. Show the back of the hand.",
    "one_hand": "The photo shows more than one hand. Show one hand only.",
    "whole_hand": "Keep the whole hand in the picture.",
}
ADVISE_BELOW = 0.6
USABLE = 30  # hindrances alone take no photo below this


def refusal(error: type[ImageRefused], *advice: str, **fields: object) -> ImageRefused:
    return error(" ".join(ADVICE[code] for code in advice[:2]), advice=_spelled_out(advice), **fields)


def refuse_a_back(capture: Capture) -> None:
    if capture.like_a_back:
        raise refusal(WrongSide, "show_palm")


def _spelled_out(advice: Sequence[str]) -> list[dict[str, str]]:
    return [{"code": code, "message": ADVICE[code]} for code in advice]


@dataclass(frozen=True)
class Quality:
    value: int
    advice: list[str]  # keys of ADVICE, most pressing first

    def described(self) -> dict[str, object]:
        return {"quality": self.value, "advice": _spelled_out(self.advice)}


def _mark(value: float, hopeless: float, good: float) -> float:
    return min(max(float(value - hopeless) / (good - hopeless), 0), 1)


def _marks(region: Region) -> dict[str, float]:
    """Each possible fault, from 0 (hopeless) to 1 (absent)."""
    core, skin = region.shape.core, region.skin
    shown, valid = region.mask[core] > 0, skin.valid[core] > 0
    grey = skin.grey[core][shown] if shown.any() else skin.grey[core]
    marks = {
        "too_far": _mark(region.resolution, 0.1, 0.8),
        "too_dark": _mark(grey.mean(), 5, 50),
        "overexposed": _mark((grey >= BRIGHTEST).mean(), 0.8, 0.1),
        "no_texture": _mark(valid.mean(), 0.15, 0.8),
    }
    return marks | _texture_marks(skin.detail[core], valid) if marks["no_texture"] else marks


def _texture_marks(detail: Array, valid: Array) -> dict[str, float]:
    blurs = {sigma: blur(detail, sigma) for sigma in (0.8, 1.3, 1.8, 2.6)}
    grain, fine, lines, folds = (
        np.abs(band[valid]) + 1e-9
        for band in (detail - blurs[0.8], blurs[0.8] - blurs[1.8], blurs[1.3] - blurs[2.6], blurs[1.8])
    )
    usual_line = float(np.median(lines))
    clarity = usual_line / float(np.median(grain))
    # Two pictures of one printed pattern would match each other as well as two of one hand. Skin's lines are faint,
    # spread fairly evenly and of many widths; the limits lie outside all the real and generated skin that we measured.
    like_skin = (
        np.abs(detail[valid]).mean() < 0.2
        and 0.36 < usual_line / lines.mean() < 0.95
        and clarity < 3.3
        and _spectral_flatness(detail) > 0.012
    )
    marks = {"blurred": _mark(fine.mean() / folds.mean(), 0.1, 0.38), "noisy": _mark(clarity, 0.33, 0.75)}
    return marks | {"not_skin": float(like_skin)}


def _spectral_flatness(detail: Array) -> float:
    """Near 0 for a repeating pattern, whose power lies in a few frequencies."""
    taper, band, squared_frequency = _spectrum_weights(*detail.shape)
    levelled = np.abs(np.fft.rfft2(detail * taper)[band]) ** 2 * squared_frequency
    return float(np.median(levelled) / (levelled.mean() + 1e-20))


@cache
def _spectrum_weights(height: int, width: int) -> tuple[Array, Array, Array]:
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    band = (frequency > 0.03) & (frequency < 0.18)
    return np.outer(np.hanning(height), np.hanning(width)), band, frequency[band] ** 2


def _hindrances(region: Region, palm_odds: float | None) -> dict[str, float]:
    """What makes a miss likelier but never rules a match out, from 0.5 to 1."""
    grey, shown = region.skin.grey[region.shape.core], region.mask[region.shape.core] > 0
    grey = grey[shown] if shown.any() else grey
    marks = {"glare": _mark((grey > 240).mean(), 0.15, 0), "uneven_light": _mark(np.log(grey + 4).std(), 0.6, 0.15)}
    if palm_odds is not None:
        marks["faint_lines"] = _mark(palm_odds, 1, 9)
    return {fault: 0.5 + mark / 2 for fault, mark in marks.items()}


def assess(regions: list[Region], capture: Capture) -> Quality:
    """Judged on the better half of the regions: a hand back does not need all four knuckles."""
    ranked = sorted(((_marks(region), region) for region in regions), key=lambda one: -math.prod(one[0].values()))
    marks, region = ranked[(len(ranked) - 1) // 2]
    hindrances = _hindrances(region, capture.palm_odds)
    value = 100 * math.prod(marks.values()) * 0.85 ** len(capture.advice)
    value -= max(value - USABLE, 0) * (1 - math.prod(hindrances.values()))
    if marks["too_dark"] < ADVISE_BELOW:
        marks.pop("not_skin", None)  # in the dark, skin does not look like skin
    marks |= hindrances
    faults = sorted((fault for fault in marks if marks[fault] < ADVISE_BELOW), key=marks.__getitem__)
    return Quality(round(value), faults + capture.advice)
