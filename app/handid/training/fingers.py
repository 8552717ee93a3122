"""Backs of single fingers drawn from a seed, with the truth that the knuckle segmenter learns from."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from handid.arrays import Array, Pixels
from handid.capture import geometry
from handid.training.texture import arc, background, blur, grooves, skin_colour, smooth_noise

WIDTH = 48  # pixels across the flat finger
CANVAS = (240, 400)
KNUCKLE = np.array([200.0, 120.0])


@dataclass(frozen=True)
class DrawnFinger:
    pixels: Pixels
    mask: Array  # of the finger in the middle, not its neighbours
    knuckle: Array  # x, y
    angle: float
    width: float


def _creases(rng: Generator, centre: Array, count: int, spread: float) -> list[Array]:
    lines = []
    for offset in rng.normal(0, spread, count):
        reach = WIDTH * rng.uniform(0.15, 0.48)
        middle = centre + np.array([offset, rng.normal(0, 2)])
        half = np.array([rng.normal(0, 1.5), reach])
        lines.append(arc(middle - half, middle + half, -offset * rng.uniform(0, 0.014) + rng.normal(0, 0.03)))
    return lines


def _flat_finger(rng: Generator, skin: Array) -> tuple[Array, Array]:
    """Colour and opacity of a finger that points right."""
    y, x = np.indices(CANVAS, np.float32)
    along, across = (x - KNUCKLE[0]) / WIDTH, (y - KNUCKLE[1]) / WIDTH
    tip = rng.uniform(2.1, 3.1)
    across = across - rng.normal(0, 0.035) * np.abs(along)
    half = 0.5 - rng.uniform(0.01, 0.055) * along.clip(-1.5) + rng.uniform(0, 0.05) * (np.exp(-3 * along**2) - 1)
    radial = np.hypot(across, np.maximum(along - tip + 0.38, 0)) / half
    opacity = ((1 - radial) * 18).clip(0, 1)

    last_joint = KNUCKLE + np.array([WIDTH * tip * rng.uniform(0.48, 0.58), 0])
    lines = _creases(rng, KNUCKLE, int(rng.integers(5, 26)), WIDTH * rng.uniform(0.1, 0.3))
    lines += _creases(rng, last_joint, int(rng.integers(1, 8)), WIDTH * rng.uniform(0.04, 0.12))
    depth = grooves(rng, CANVAS, lines, rng.uniform(0.6, 1.3)) * rng.uniform(0.04, 0.35)
    depth += rng.uniform(-0.05, 0.25) * np.exp(-((along / rng.uniform(0.3, 0.6)) ** 2) - (across / 0.45) ** 2)
    depth += rng.uniform(0, 0.12) * np.exp(-(((x - last_joint[0]) / (0.3 * WIDTH)) ** 2))
    depth += rng.uniform(0.005, 0.04) * smooth_noise(rng, CANVAS, 2.5) + 0.04 * smooth_noise(rng, CANVAS, 30)
    if rng.random() < 0.3:
        starts = KNUCKLE + rng.normal((-1.3 * WIDTH, 0), (14, 7), (rng.integers(5, 30), 2))
        depth += 0.3 * grooves(rng, CANVAS, [arc(at, at + rng.normal(0, 7, 2), 0.1) for at in starts], 0.5)
    shading = (
        1 - rng.uniform(0.05, 0.55) * radial.clip(0, 1) ** rng.uniform(2, 5) + rng.normal(0, 0.2) * across.clip(-1, 1)
    )
    colour = (skin * (shading[..., None] * np.exp(-depth[..., None] * (0.85, 1, 1)))).astype(np.float32)

    nail = skin * rng.uniform(0.95, 1.35) + (0, 0, 15) if rng.random() < 0.8 else rng.uniform(0, 255, 3)
    box: Any = (KNUCKLE + np.array([WIDTH * (tip - 0.4), 0]), WIDTH * rng.uniform((0.55, 0.42), (0.85, 0.6)), 0)
    cv2.ellipse(colour, box, nail.tolist(), -1)
    cv2.ellipse(colour, box, (skin * rng.uniform(0.6, 1)).tolist(), 1)
    if rng.random() < 0.15:
        colour[np.abs(along + rng.uniform(1, 1.6)) < rng.uniform(0.06, 0.25)] = rng.uniform(40, 240) * rng.uniform(
            0.7, 1.1, 3
        )
    return colour, opacity.astype(np.float32)


def _moved(layer: Array, shift: Array, turn: float) -> Array:
    frame = cv2.getRotationMatrix2D(tuple(KNUCKLE - (2 * WIDTH, 0)), turn, 1) + np.c_[np.zeros((2, 2)), shift]
    return cv2.warpAffine(layer, frame, CANVAS[::-1], borderMode=cv2.BORDER_REPLICATE)


def draw(rng: Generator, side: int) -> DrawnFinger:
    """A square picture of one finger at any angle, often between neighbours or cut out of a larger photo."""
    skin = skin_colour(rng) * rng.uniform(0.4, 1.1)
    colour, opacity = _flat_finger(rng, skin)
    plain = np.full((*CANVAS, 3), rng.choice([rng.uniform(0, 40), rng.uniform(220, 280)]), np.float32)
    scene = plain if rng.random() < 0.4 else background(rng, CANVAS, rng.choice([0, 30]))
    scene *= 1 - rng.uniform(0, 0.4) * _moved(cv2.blur(opacity, (15, 15)), rng.normal(0, 10, 2), 0)[..., None]
    if rng.random() < 0.6:
        scene[:, : int(KNUCKLE[0] - WIDTH * rng.uniform(1.2, 2.2))] = skin * rng.uniform(0.85, 1)
        for direction in (-1, 1)[rng.integers(2) * rng.integers(2) :]:
            shift = WIDTH * np.array([rng.normal(-0.15, 0.3), direction * rng.uniform(0.95, 1.15)])
            turn = -direction * 25 * rng.random() ** 2
            scene += (_moved(colour, shift, turn) - scene) * _moved(opacity, shift, turn)[..., None]
    scene += (colour - scene) * opacity[..., None]

    before, after, above, below = WIDTH * rng.uniform((0.9, 0.9, 0.5, 0.5), (3, 3.6, 1.1, 1.1))
    if rng.random() < 0.6:
        seen = np.zeros(CANVAS, bool)
        seen[int(KNUCKLE[1] - above) : int(KNUCKLE[1] + below), int(KNUCKLE[0] - before) : int(KNUCKLE[0] + after)] = (
            True
        )
        scene[~seen], opacity = rng.choice([0, 0, 255, 255, rng.uniform(0, 255)]), opacity * seen
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.integers(4) * np.pi / 2 + rng.normal(0, 0.05)
    step = (before + after) * rng.uniform(0.9, 1.7) / side
    x_step = np.array([np.cos(angle), -np.sin(angle)]) * step
    middle = KNUCKLE + np.array([(after - before) / 2, 0]) + rng.normal(0, 7, 2)
    frame = geometry.centred(middle, x_step, geometry.perpendicular(x_step), (side, side))
    pixels, mask = (
        cv2.warpAffine(
            layer, frame, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
        )
        for layer in (blur(scene, step * rng.uniform(0.3, 0.8)), opacity)
    )
    pixels = pixels * rng.normal(1, 0.06, 3) + rng.normal(0, rng.uniform(0, 3), pixels.shape)
    if rng.random() < 0.15:
        pixels[:] = pixels.mean(axis=2, keepdims=True)
    knuckle = geometry.apply(geometry.invert(frame), KNUCKLE)
    return DrawnFinger(pixels.clip(0, 255).astype(np.uint8), mask, knuckle, angle, WIDTH / step)
