"""From the kernel's evidence to scores that mean error rates."""

import math
from dataclasses import dataclass, field

import numpy as np

from handid.arrays import Array

LEAST_IMPOSTORS = 20  # a rate is taken as measured only where this many strangers reached it


@dataclass(frozen=True)
class Calibration:
    centres: list[float]  # of strangers' evidence in each region
    spreads: list[float]
    near_miss: float  # the fused evidence from which a pair earns a closer look
    look_tolls: list[float]  # what a closer look gains a stranger in each region; it is taken off again
    fused: list[float]  # rising fused evidence
    scores: list[float]  # and the score of each
    slope: float  # points of score for each unit of evidence past the last of them
    sets: list[str] = field(default_factory=list)  # that it was measured on

    def score(self, fused: Array) -> Array:
        return np.interp(fused, self.fused, self.scores) + self.slope * np.maximum(fused - self.fused[-1], 0)


def fuse(standardised: Array, weights: Array) -> Array:
    """One figure from each pair's regions (pairs × regions), in strangers' deviations.

    Only agreement counts, so a finger that is bent, hidden or out of frame takes nothing from a matching palm.
    """
    agreeing = np.sqrt(np.maximum(standardised, 0) ** 2 @ weights)
    return agreeing + np.minimum(standardised.max(axis=1), 0)  # type: ignore[no-any-return]


def threshold(rate: float, comparisons: int) -> float:
    """The score that a stranger reaches in any of so many comparisons with at most this chance."""
    return -10 * math.log10(rate / max(comparisons, 1))


def fit_tail(impostor_sets: list[Array], steepest: float) -> tuple[list[float], list[float], float]:
    """The `fused`, `scores` and `slope` that keep the promise on every one of the sets.

    Past what a set can measure, its rate is taken to go on falling by the same factor for each unit of evidence as it
    did over its last two decades. Real tails bend downwards, so this errs on the safe side. One camera can show a
    steeper tail than others have, so past a score of 30 each unit is worth at most `steepest` points.
    """
    scores, curves, slopes = np.arange(0, 61, 2.5), [], []
    for impostors in impostor_sets:
        last = 10 * math.log10(len(impostors) / LEAST_IMPOSTORS)
        span = min(20, last / 2)
        earlier, end = np.quantile(impostors, 1 - 10 ** (-np.array([last - span, last]) / 10))
        slopes.append(min(span / (end - earlier), steepest))
        measured = np.quantile(impostors, 1 - 10 ** (-np.minimum(scores, last) / 10))
        curves.append(measured + np.maximum(scores - last, 0) / slopes[-1])
    worst = np.max(curves, axis=0)
    worst = np.maximum(worst, np.where(scores > 30, np.interp(30, scores, worst) + (scores - 30) / steepest, worst))
    return worst.round(4).tolist(), scores.tolist(), round(min(slopes), 4)
