"""Whole hands drawn from a seed: the identity fixes shape and lines, the shot varies pose, light and noise."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from handid.arrays import Array, Pixels, Points
from handid.capture import geometry
from handid.training.texture import arc, background, blur, grooves, skin_colour, smooth_noise, wrinkles

# The flat hand is drawn with its fingers up and thumb to the right, in units of the wrist-to-finger-bases length.
UNIT, CANVAS, ORIGIN = 260, (800, 640), np.array([260, 330])
PALM_EDGE = np.array(
    [[0.43, -0.1], [0.12, -0.16], [-0.15, -0.11], [-0.41, 0.02], [-0.46, 0.35], [-0.43, 0.7], [-0.31, 0.98],
     [-0.32, 1.8], [0.33, 1.8], [0.3, 1.0], [0.54, 0.72], [0.62, 0.42], [0.44, 0.3]]
)  # fmt: skip
# Base, direction from straight up in radians, length and half width: thumb, index, middle, ring, little.
DIGITS = [
    ((0.36, 0.68), 0.8, 0.72, 0.125),
    ((0.33, -0.02), 0.16, 0.88, 0.103),
    ((0.1, -0.06), 0.02, 0.97, 0.103),
    ((-0.12, -0.02), -0.11, 0.89, 0.097),
    ((-0.33, 0.1), -0.3, 0.73, 0.087),
]


@dataclass(frozen=True)
class FlatHand:
    colour: Array  # float RGB
    opacity: Array


def _pixels(points: Points) -> Points:
    return points * UNIT + ORIGIN  # type: ignore[no-any-return]


def _palm_lines(rng: Generator) -> list[Points]:
    ends = [((-0.44, 0.27), (0.2, 0.0), 0.1), ((0.42, 0.2), (-0.25, 0.52), 0.08), ((0.42, 0.24), (0.06, 0.92), 0.2)]
    return [
        _pixels(arc(rng.normal(start, 0.04), rng.normal(end, 0.07), bow + rng.normal(0, 0.04)))
        for start, end, bow in ends
    ]


def _cross_lines(
    rng: Generator, middle: Array, along: Array, half_width: float, count: int, spread: float
) -> list[Points]:
    """The creases of one joint: arcs across the finger that bow away from the joint's middle."""
    lines = []
    for offset in rng.normal(0, spread, count):
        left, right = (
            middle + along * (offset + rng.normal(0, 0.008)) + geometry.perpendicular(along) * half_width * side
            for side in (-rng.uniform(0.4, 1), rng.uniform(0.4, 1))
        )
        lines.append(_pixels(arc(left, right, -1.5 * offset + rng.normal(0, 0.04))))
    return lines


@lru_cache(maxsize=8)
def flat_hand(identity: int, back: bool = False) -> FlatHand:
    rng = np.random.default_rng([identity, back])
    solid, nails = np.zeros(CANVAS, np.uint8), np.zeros(CANVAS, np.uint8)
    cv2.fillPoly(solid, [_pixels(rng.normal(PALM_EDGE, 0.01)).astype(np.int32)], 1)
    creases = []
    for base, angle, length, half_width in DIGITS:
        angle, length = angle + rng.normal(0, 0.03), length * rng.normal(1, 0.025)
        along = np.array([np.sin(angle), -np.cos(angle)])
        for step in np.linspace(0, 1, 40):
            centre = _pixels(base + along * (length - 0.04) * step).astype(int).tolist()
            cv2.circle(solid, centre, round(half_width * (1 - 0.22 * step) * UNIT), 1, -1)
        joints = [(0.46, 16, 0.05), (0.74, 5, 0.02)] if back else [(0.16, 2, 0.015), (0.46, 3, 0.015), (0.73, 2, 0.01)]
        for place, count, spread in joints:
            middle = base + along * length * rng.normal(place, 0.012)
            creases += _cross_lines(rng, middle, along, half_width, count, spread)
        if back:
            size = (1.15 * half_width * UNIT, 0.14 * UNIT)
            cv2.ellipse(nails, (_pixels(base + along * (length - 0.055)).tolist(), size, np.degrees(angle)), 1, -1)
    opacity = (6 * blur(solid.astype(np.float32), 3) - 2.5).clip(0, 1)
    depth = wrinkles(rng, CANVAS, 1.6) * (0.5 if back else 1) + grooves(rng, CANVAS, creases, 1.2)
    if back:
        tendons = [
            arc(rng.normal((0.4 * x, 0.95), 0.04), rng.normal((x, 0), 0.03), rng.normal(0, 0.04))
            for x in np.linspace(-0.35, 0.35, 6)
        ]
        depth += 0.7 * grooves(rng, CANVAS, [_pixels(tendon) for tendon in tendons], 4)
    else:
        depth += 1.3 * grooves(rng, CANVAS, _palm_lines(rng), 2.2)
    inside = blur(cv2.distanceTransform((opacity > 0.5).astype(np.uint8), cv2.DIST_L2, 3), 3)
    roundness = 1 - 0.36 * np.exp(-inside / 11)
    colour = skin_colour(rng) * roundness[..., None] * np.exp(-depth[..., None] * (0.15, 0.21, 0.21))
    colour += blur(nails.astype(np.float32), 1.2)[..., None] * (22, 26, 36)
    return FlatHand(colour.astype(np.float32), opacity)


def photograph(identity: int, shot: int, *, back: bool = False, size: tuple[int, int] = (960, 720)) -> Pixels:
    """An RGB photo of `size` (width, height). The same arguments always give the same picture."""
    hand, rng, shape = flat_hand(identity, back), np.random.default_rng([identity, back, shot, 1]), size[::-1]
    step = UNIT / (min(size) * rng.uniform(0.33, 0.39))
    turn = rng.uniform(0, 2 * np.pi)
    x_step = np.array([np.cos(turn), np.sin(turn)]) * step
    y_step = geometry.perpendicular(x_step) * rng.normal(1, 0.03)
    frame = geometry.centred(_pixels(rng.normal((0.1, 0.05), 0.04)), x_step, y_step, size)
    source = cv2.transform(geometry.grid(*shape), frame)
    source += np.dstack([1.5 * smooth_noise(rng, shape, min(size) / 5) for _ in range(2)])
    skin, opacity = (
        cv2.remap(layer, source[..., 0], source[..., 1], cv2.INTER_LINEAR) for layer in (hand.colour, hand.opacity)
    )
    wall = background(rng, shape, 5, np.array([70, 90, 110]) * rng.uniform(0.5, 1.3))
    light = rng.uniform(0.85, 1.05) + 0.04 * smooth_noise(rng, shape, max(size) / 2)
    scene = (wall + (skin - wall) * opacity[..., None]) * light[..., None] * rng.normal(1, 0.02, 3).astype(np.float32)
    return (scene + 2 * rng.standard_normal(scene.shape, np.float32)).clip(0, 255).astype(np.uint8)  # type: ignore[no-any-return]


def jpeg(pixels: Pixels) -> bytes:
    return cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
