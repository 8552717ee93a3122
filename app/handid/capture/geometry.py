"""Affine frames. A frame is a 2×3 matrix from the pixels of a cut-out to the pixels of its source."""

import math

import cv2
import numpy as np

from handid.arrays import Array, Pixels, Points


def apply(frame: Array, points: Points) -> Points:
    moved: Points = points @ frame[:, :2].T + frame[:, 2]
    return moved


def invert(frame: Array) -> Array:
    return cv2.invertAffineTransform(frame)


def compose(outer: Array, inner: Array) -> Array:
    frame: Array = outer[:, :2] @ inner
    frame[:, 2] += outer[:, 2]
    return frame


def scaling(factor: float) -> Array:
    """From an image to the same image resized by `factor`, minding that pixel centres move."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2]])


def scale_of(frame: Array) -> float:
    return math.sqrt(abs(cv2.determinant(frame[:, :2])))


def perpendicular(vector: Array) -> Array:
    """A quarter turn clockwise on the screen: up becomes right, and right becomes down."""
    return np.array([-vector[1], vector[0]])


def unit(vector: Array) -> Array:
    return vector / max(math.hypot(*vector), 1e-9)


def centred(centre: Array, x_step: Array, y_step: Array, size: tuple[int, int]) -> Array:
    """The frame of a (width, height) cut-out whose pixels lie the given vectors apart."""
    return np.array([x_step, y_step, centre - (size[0] - 1) / 2 * x_step - (size[1] - 1) / 2 * y_step], float).T.copy()


def grid(height: int, width: int) -> Array:
    """Each pixel's own (x, y)."""
    return np.stack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)), axis=2)


def fit_affine(source: Points, target: Points, weights: Array) -> Array:
    root = np.sqrt(weights)[:, None]
    return np.linalg.lstsq(np.c_[source, np.ones(len(source))] * root, target * root, rcond=None)[0].T  # type: ignore[no-any-return]


class Pyramid:
    """An image and its halvings, so that a cut-out at any scale is area-filtered."""

    def __init__(self, pixels: Pixels) -> None:
        self._levels = [pixels]
        self.size = np.array(pixels.shape[1::-1])

    def cut(self, frame: Array, size: tuple[int, int], border: int = cv2.BORDER_REPLICATE) -> Pixels:
        level = 0
        while scale_of(frame) > 1.5 and min(self._levels[level].shape[:2]) >= 4:
            frame, level = compose(scaling(0.5), frame), level + 1
            if level == len(self._levels):
                height, width = self._levels[-1].shape[:2]
                even = self._levels[-1][: height & ~1, : width & ~1]
                self._levels.append(cv2.resize(even, (width // 2, height // 2), interpolation=cv2.INTER_AREA))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self._levels[level], frame, size, flags=flags, borderMode=border)
