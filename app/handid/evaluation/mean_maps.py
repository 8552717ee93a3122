"""The mean map of each region of a kind, taken with the regions warped onto one another so that it is sharp."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from handid.arrays import Array
from handid.capture.regions import Capture, Region
from handid.features.codes import STEP, CodeMap
from handid.matching.matcher import EncodedRegion, Matcher, Part
from handid.parallel import on_all_cores

ROUNDS = 2  # of warping onto the last mean
PRIOR = 20  # images' worth of pull towards zero
MIRROR = np.diag([-1.0, 1.0])
EDGE = np.ones((13, 13), np.uint8)  # near the edge of the skin, the networks see the edge


def mean_maps(matcher: Matcher, captures: Sequence[Capture]) -> dict[str, Array]:
    """For each network and leading region: its mean, and that of its mirror image, which a misread hand shows."""
    maps = {}
    for number, part in enumerate(matcher.parts):
        if part.leads:
            plain = replace(part, layers=[replace(layer, shared=None) for layer in part.layers])
            regions = [capture.regions[number] for capture in captures]
            ways = _sharp_means(plain, regions), _sharp_means(plain, [region.warped(MIRROR) for region in regions])
            for layer, *means in zip(part.layers, *ways, strict=True):
                maps[f"{layer.network.name}.{part.name}"] = np.array(means)
    return maps


def _sharp_means(part: Part, regions: list[Region]) -> list[Array]:
    means = _means(part, regions, None)
    for _ in range(ROUNDS):
        means = _means(part, regions, means)
    return means


def _means(part: Part, regions: list[Region], earlier: list[Array] | None) -> list[Array]:
    """One map for each network."""
    target = None
    if earlier:
        words = np.array([layer.network.words(mean) for layer, mean in zip(part.layers, earlier, strict=True)])
        codes = CodeMap(words, np.ones(words.shape[1:], bool), part.shape.margin // STEP)
        target = codes.cells(part.layout.rows, part.layout.columns)

    def maps_of(region: Region) -> list[Array]:
        skin = region.skin
        lines, valid = EncodedRegion.of(part, region).warped_onto(*target) if target else (skin.lines, skin.valid)
        weight = cv2.erode(valid, EDGE)[STEP - 1 :: STEP, STEP - 1 :: STEP, None].astype(np.float32)
        whole = slice(0, weight.shape[0]), slice(0, weight.shape[1])
        return [weight, *(layer.whitened(lines, whole) * weight for layer in part.layers)]

    count, *totals = (np.sum(maps, axis=0) for maps in zip(*on_all_cores(maps_of, regions), strict=True))
    return [total / (count + PRIOR) for total in totals]
