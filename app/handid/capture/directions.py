"""Which way the dark lines of a patch of skin run."""

import cv2
import numpy as np

from handid.arrays import Array

DIRECTIONS = 6


def _line_filter(angle: float, width: float = 1.05, length: float = 2.5) -> Array:
    y, x = np.mgrid[-5:6, -5:6]
    across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    envelope = np.exp(-((across / width) ** 2 + (along / length) ** 2) / 2)
    valley = ((across / width) ** 2 - 1) * envelope
    return (valley - envelope * valley.sum() / envelope.sum()).astype(np.float32)  # type: ignore[no-any-return]


FILTERS = [_line_filter(turn * np.pi / DIRECTIONS) for turn in range(DIRECTIONS)]


def _halved(image: Array) -> Array:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def direction_shares(lines: Array) -> Array:
    """At every fourth pixel, how much more than its share of the line strength each direction has."""
    small = _halved(lines)
    energy = np.stack([np.maximum(cv2.filter2D(small, -1, kernel), 0) ** 2 for kernel in FILTERS])
    mean = energy.mean(axis=0)
    return np.array([_halved(share) for share in (energy - mean) / (mean + mean.mean() + 1e-6)])
