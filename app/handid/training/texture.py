"""Generated skin and backgrounds. Nothing here comes from a real image."""

import cv2
import numpy as np
from numpy.random import Generator

from handid.arrays import Array, Points

Shape = tuple[int, int]  # height, width


def blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def smooth_noise(rng: Generator, shape: Shape, grain: float) -> Array:
    """Noise of about unit deviation whose blobs are `grain` pixels wide."""
    coarse = rng.standard_normal([int(side / grain) + 2 for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def arc(start: Array, end: Array, bow: float) -> Points:
    """A curve between two points that leaves the straight line by `bow` times its length."""
    along, chord = np.linspace(0, 1, 16)[:, None], end - start
    curve: Points = start + along * chord + 4 * bow * along * (1 - along) * np.array([-chord[1], chord[0]])
    return curve


def grooves(rng: Generator, shape: Shape, curves: list[Points], width: float) -> Array:
    """The depth, up to about 1, of soft lines along the curves."""
    canvas = np.zeros(shape, np.uint8)
    for curve in curves:
        cv2.polylines(canvas, [np.round(curve * 8).astype(np.int32)], False, int(rng.integers(90, 256)), 1, 16, 3)
    return blur(canvas.astype(np.float32), width) * np.float32(2.2 * width / 255)


def scattered_lines(rng: Generator, shape: Shape, count: int, lengths: tuple[float, float]) -> list[Points]:
    """Short lines that mostly follow two or three directions, as wrinkles do."""
    directions = rng.uniform(0, np.pi, 3)
    lines = []
    for _ in range(count):
        angle = rng.choice(directions) + rng.normal(0, 0.3) if rng.random() < 0.7 else rng.uniform(0, np.pi)
        reach = np.array([np.cos(angle), np.sin(angle)]) * rng.uniform(*lengths) / 2
        middle = rng.random(2) * shape[::-1]
        lines.append(arc(middle - reach, middle + reach, rng.normal(0, 0.06)))
    return lines


def wrinkles(rng: Generator, shape: Shape, scale: float = 1.0) -> Array:
    """The depth of minor lines and pores. At scale 1 a palm is 128 pixels wide."""
    palms = shape[0] * shape[1] / (128 * scale) ** 2
    depth = 0.04 * smooth_noise(rng, shape, 2.5 * scale) + 0.05 * smooth_noise(rng, shape, 7 * scale)
    for per_palm, shortest, longest, width, strength in ((14, 25, 90, 1.1, 0.5), (110, 8, 40, 0.75, 0.3)):
        count = int(per_palm * palms * rng.uniform(0.6, 1.4))
        lines = scattered_lines(rng, shape, count, (shortest * scale, longest * scale))
        depth += strength * rng.uniform(0.7, 1.3) * grooves(rng, shape, lines, width * scale)
    return depth


def skin_patch(rng: Generator, side: int) -> Array:
    """A grey square of skin, 0 to 255, crossed by a few deep creases."""
    shape = (side, side)
    creases = scattered_lines(rng, shape, int(rng.integers(1, 5)), (0.6 * side, 1.3 * side))
    depth = wrinkles(rng, shape) + grooves(rng, shape, creases, rng.uniform(1.2, 2.4))
    return (150 * np.exp(-0.2 * depth) + rng.normal(0, 0.8, shape)).astype(np.float32)  # type: ignore[no-any-return]


def skin_colour(rng: Generator) -> Array:
    light, dark = np.array([236, 190, 170]), np.array([150, 98, 72])
    colour: Array = dark + (light - dark) * rng.random() + rng.normal(0, 3, 3)
    return colour


def background(rng: Generator, shape: Shape, objects: int, colour: Array | None = None) -> Array:
    """A wall or a desk with things on it, as float RGB. With `colour`, all of it is close to that colour."""

    def paint() -> list[float]:
        chosen = rng.uniform(30, 225) + rng.normal(0, 35, 3) if colour is None else colour * rng.normal(1, 0.12)
        return [float(channel) for channel in chosen.clip(0, 255)]

    canvas = np.full((*shape, 3), paint(), np.float32)
    for _ in range(objects):
        (x, y), (width, height) = rng.random(2) * shape[::-1], max(shape) * rng.uniform(0.1, 0.6, 2) ** 2
        box = ((x, y), (width, height), rng.uniform(0, 180))
        if rng.random() < 0.4:
            cv2.ellipse(canvas, box, paint(), -1)
        else:
            cv2.fillConvexPoly(canvas, cv2.boxPoints(box).astype(np.int32), paint())
    grain = 1 + 0.08 * smooth_noise(rng, shape, max(shape) / 3) + 0.03 * smooth_noise(rng, shape, 5)
    return blur(canvas, rng.uniform(0.6, 2.5)) * grain[..., None]
