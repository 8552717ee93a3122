"""Generated images for the tests."""

import io
from functools import cache

import cv2
import numpy as np
from PIL import Image

from handid.training import hands, texture


@cache
def hand(identity, shot=0, back=False):
    return hands.jpeg(hands.photograph(identity, shot, back=back))


@cache
def _skin(identity):
    return texture.skin_patch(np.random.default_rng([identity, 77]), 150)


def palm(identity, shot=0):
    rng = np.random.default_rng([identity, shot])
    x, y = rng.integers(6, 16, 2)
    return png(_skin(identity)[y : y + 128, x : x + 128] + rng.normal(0, 1, (128, 128)))


def png(pixels):
    return saved(Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)), "PNG")


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def pixels(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)


def palm_files(identities, shots=3):
    return {f"{one:03}/s1_{shot}.png": palm(one, shot) for one in range(identities) for shot in range(shots)}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
