"""Generated 3D skin, and photos of it under known lights."""

import cv2
import numpy as np
from numpy.random import Generator

from handid.arrays import Array
from handid.capture import photometric
from handid.names import Kind
from handid.training.texture import arc, blur, grooves, scattered_lines, smooth_noise, wrinkles

SHAPES: dict[Kind, tuple[int, int]] = {"knuckle_3d": (140, 200), "palm_3d": (160, 160), "fingerprint_3d": (220, 220)}
BORDER = 20
LIGHTS = [[0.45 * np.cos(turn), 0.45 * np.sin(turn), 0.89] for turn in np.arange(7) * 2 * np.pi / 7]


def _ridges(rng: Generator, shape: tuple[int, int]) -> Array:
    """Noise grown into ridges that follow a loop or a whorl; they fork and end where they collide."""
    y, x = np.indices(shape)
    places = x + 1j * y
    core, delta = (complex(*rng.normal((shape[1] / 2, height * shape[0]), 18)) for height in (0.45, 0.9))
    across = (np.angle(places - core) - np.angle(places - delta)) / 2 + np.pi / 2 + 0.15 * smooth_noise(rng, shape, 90)
    turns, period = np.round(across / np.pi * 12).astype(int) % 12, rng.uniform(7.5, 10)
    filters = [cv2.getGaborKernel((17, 17), period / 2.5, turn * np.pi / 12, period, 1, 0) for turn in range(12)]
    ridges = rng.standard_normal(shape, np.float32)
    for _ in range(5):
        grown = np.choose(turns, [cv2.filter2D(ridges, -1, kernel - kernel.mean()) for kernel in filters])
        ridges = np.tanh(2 * grown / grown.std())
    return 0.5 * blur(ridges, 0.8) + 0.5 * wrinkles(rng, shape)


def _depth_of_lines(kind: Kind, rng: Generator, shape: tuple[int, int]) -> Array:
    if kind == "fingerprint_3d":
        return _ridges(rng, shape)
    if kind == "palm_3d":
        return 1.5 * wrinkles(rng, shape, 1.25) + 2 * grooves(rng, shape, scattered_lines(rng, shape, 4, (120, 220)), 2)  # type: ignore[no-any-return]
    middles = rng.normal(np.array(shape[::-1]) / 2, (48, 22), (45, 2))
    halves = rng.normal((0, 32), (4, 10), (45, 2))
    creases = [
        arc(at - half, at + half, (shape[1] / 2 - at[0]) / 700) for at, half in zip(middles, halves, strict=True)
    ]
    return wrinkles(rng, shape) + 1.5 * grooves(rng, shape, creases, 1.4)


def height_map(kind: Kind, identity: int, shot: int) -> Array:
    """Height towards the camera in pixels. Each shot lies a little differently."""
    rows, columns = shape = SHAPES[kind]
    lines = _depth_of_lines(kind, np.random.default_rng([identity, 3]), (rows + 2 * BORDER, columns + 2 * BORDER))
    rng, (y, x) = np.random.default_rng([identity, shot, 4]), np.indices(shape, np.float32)
    turn, (right, down) = rng.normal(0, 0.03), BORDER + rng.normal(0, 3, 2)
    places = x + right + turn * (y - rows / 2), y + down - turn * (x - columns / 2)
    source_x, source_y = ((place + smooth_noise(rng, shape, 50)).astype(np.float32) for place in places)
    dome = ((y - rows / 2) ** 2 + 0.3 * (x - columns / 2) ** 2) / (2.2 * rows)
    return -dome - cv2.remap(lines, source_x, source_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def lit_stack(height: Array, seed: int = 0) -> list[bytes]:
    """A PNG for each of LIGHTS, with highlights, blotchy colour and noise."""
    rng, normals = np.random.default_rng(seed), photometric.normals_of(height)
    matte = photometric.render(normals, np.array(LIGHTS)) * (150 + 10 * smooth_noise(rng, height.shape, 20))[..., None]
    shine = 60 * photometric.render(normals, np.array(LIGHTS) + np.array([0, 0, 1])) ** 150
    images = (matte + shine + rng.normal(0, 1.5, matte.shape)).clip(0, 255).astype(np.uint8)
    return [cv2.imencode(".png", image)[1].tobytes() for image in cv2.split(images)]
