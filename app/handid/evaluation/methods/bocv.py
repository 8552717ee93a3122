"""Binary orientation co-occurrence vectors (Guo, Zhang, Zhang and Zuo, 2009): the classical baseline."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from handid.arrays import Array
from handid.capture.regions import OVERSAMPLING
from handid.compiling import compiled
from handid.evaluation.methods.base import HEADLINE, Crops, Method, Views, leading, resized
from handid.matching.simd import popcount
from handid.timing import stage

SIGMA, FREQUENCY, SIDE, ORIENTATIONS = 5.6179, 0.0916, 35, 6
SAMPLING, REACH = 4, 3  # pixels between code points, and code points of shift each way

_GABORS = [
    cv2.getGaborKernel((SIDE, SIDE), SIGMA, turn * np.pi / ORIENTATIONS, 1 / FREQUENCY, 1, 0)
    for turn in range(ORIENTATIONS)
]
FILTERS = [(gabor - gabor.mean()).astype(np.float32) for gabor in _GABORS]


@stage("encode")
def shifted_codes(crop: Array) -> Array:
    """The words of the central window at each shift; the middle row is the one that is stored."""
    image = resized(crop, (crop.shape[1] // OVERSAMPLING, crop.shape[0] // OVERSAMPLING))
    bits = np.stack([cv2.filter2D(image, -1, kernel)[2::SAMPLING, 2::SAMPLING] < 0 for kernel in FILTERS], axis=2)
    windows = sliding_window_view(bits, (bits.shape[0] - 2 * REACH, bits.shape[1] - 2 * REACH), axis=(0, 1))
    rows = windows.reshape((2 * REACH + 1) ** 2, -1)
    return np.packbits(np.pad(rows, ((0, 0), (0, -rows.shape[1] % 64))), axis=1).view(np.uint64)


@compiled
def least_distances(shifts: Array, stored: Array) -> Array:
    least = np.full(len(stored), 64 * stored.shape[1])
    for sample in range(len(stored)):
        for shift in range(len(shifts)):
            distance = 0
            for word in range(stored.shape[1]):
                distance += popcount(shifts[shift, word] ^ stored[sample, word])
            least[sample] = min(least[sample], distance)
    return least / (64 * stored.shape[1])  # type: ignore[no-any-return]


class Bocv(Method):
    def enroll(self, prepared: Crops) -> dict[str, Array]:
        return {name: shifted_codes(crop)[2 * REACH * (REACH + 1)].copy() for name, crop in leading(prepared).items()}

    def gallery(self, templates: list[dict[str, Array]]) -> dict[str, Array]:
        return {name: np.stack([template[name] for template in templates]) for name in templates[0]}

    @stage("compare")
    def score(self, prepared: Crops, gallery: dict[str, Array]) -> Views:
        views = {name: 1 - least_distances(shifted_codes(prepared[name]), stored) for name, stored in gallery.items()}
        return {HEADLINE: np.mean(list(views.values()), axis=0), **(views if len(views) > 1 else {})}
