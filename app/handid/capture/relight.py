"""Ways to show a picture to the landmark models, which know well-lit colour photos best. Each gives RGB from 0 to 1."""

from collections.abc import Callable

import cv2
import numpy as np

from handid.arrays import Array, Pixels

Light = Callable[[Pixels], Array]
SKIN_GAMMAS = np.array([0.7, 1.1, 1.4], np.float32)
SKIN = np.array([0.6, 0.47, 0.42], np.float32)


def as_shot(pixels: Pixels) -> Array:
    return pixels * np.float32(1 / 255)


def evened(pixels: Pixels) -> Array:
    """With shadows lifted, which recovers the half of a hand that lies in one."""
    brightness = cv2.medianBlur(pixels.max(axis=2), 21).astype(np.float32)
    gain = (np.maximum(brightness, 0.1 * brightness.max()) + 2) ** -0.75 * (0.8 / (brightness.max() + 2) ** 0.25)
    return (pixels * cv2.blur(gain, (5, 5))[..., None]).clip(0, 1)  # type: ignore[no-any-return]


def tinted(pixels: Pixels) -> Array:
    """Grey, stretched and coloured like skin: for grey photos, coloured light and a ground of the hand's own shade."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    darkest, brightest = np.percentile(grey[grey > 0], [1, 99]) * (0.8, 1) if grey.any() else (0, 1)
    stretched = ((grey - darkest) / (brightest - darkest)).clip(0, 1).astype(np.float32)
    return stretched[..., None] ** SKIN_GAMMAS


def balanced(pixels: Pixels) -> Array:
    """With the usual colour made that of skin, and departures from it stretched: for coloured light."""
    seen, log = pixels.max(axis=2) > 0, np.log(pixels.astype(np.float32) + 8)
    if not seen.any():
        return as_shot(pixels)
    log -= np.median(log[seen], axis=0)
    shade = log.mean(axis=2, keepdims=True)
    hue = log - shade
    stretched = 0.3 * shade / (shade[seen].std() + 0.02) + 0.15 * hue / (hue[seen].std() + 0.005)
    return (np.exp(stretched) * SKIN).clip(0, 1) * seen[..., None]  # type: ignore[no-any-return]
