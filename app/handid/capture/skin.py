"""The lines of a patch of skin, freed from its lighting, and where they can be trusted."""

from dataclasses import dataclass

import cv2
import numpy as np

from handid.arrays import Array, Pixels

GREY = np.array([[0.1, 0.7, 0.2]], np.float32)  # blood absorbs green, so creases are darkest there
LOG = np.log(np.arange(256, dtype=np.float32) + 4)
SHADING_SIGMA, CONTRAST_SIGMA = 4.5, 6.0
CONTRAST_FLOOR = 0.008
DARKEST, BRIGHTEST = 4, 253
FLATTEST, HARSHEST = 0.0025, 0.45  # local contrast outside this range is a blank or a drawing
COLOUR_TOLERANCE = 0.3
USUAL_SKEW = 0.15


def blur(image: Array, sigma: float) -> Array:
    size = 2 * int(2.5 * sigma + 0.5) + 1
    return cv2.GaussianBlur(image, (size, size), sigma, borderType=cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class Skin:
    lines: Array  # local contrast normalised to about ±1; zero outside `valid`
    valid: Array  # uint8
    grey: Array
    detail: Array  # the logarithm of grey, less its shading

    @classmethod
    def of(cls, colour: Pixels, mask: Array) -> "Skin":
        grey = cv2.transform(colour.astype(np.float32), GREY)
        valid = mask & (grey > DARKEST) & (grey < BRIGHTEST)
        weight = valid.astype(np.float32)
        log = cv2.log(grey + 4)
        # Dividing by the blurred weight keeps the edge of the mask from showing as a line.
        detail = (log - blur(log * weight, SHADING_SIGMA) / (blur(weight, SHADING_SIGMA) + 1e-6)) * weight
        contrast = cv2.sqrt(blur(detail * detail, CONTRAST_SIGMA) / (blur(weight, CONTRAST_SIGMA) + 1e-6))
        valid &= (contrast > FLATTEST) & (contrast < HARSHEST)
        return cls((detail / (contrast + CONTRAST_FLOOR)).clip(-2, 2) * valid, valid, grey, detail)


def line_dominance(lines: Array, valid: Array) -> float:
    """How far a few deep lines outweigh the rest of the skin: 0 where it is evenly wrinkled, and seldom over 0.5."""
    broad = blur(lines, 2)[valid > 0]
    if not broad.size:
        return 0
    broad -= broad.mean()
    squares = broad * broad
    return max(float(-(squares * broad).mean() / (squares.mean() ** 1.5 + 1e-9)) - USUAL_SKEW, 0)


def tint(colour: Pixels) -> Array:
    """Red and blue against green, as logarithms: the same in light and in shade."""
    return cv2.transform(cv2.LUT(cv2.blur(colour, (3, 3)), LOG), np.array([[1, -1, 0], [0, -1, 1]], np.float32))


def tinted_like(colour: Pixels, reference: Array) -> Array:
    """Where the colour is near a hand's own. Rings, pegs, ink and most backgrounds are not."""
    red, blue = cv2.split(tint(colour))
    return (cv2.magnitude(red - float(reference[0]), blue - float(reference[1])) < COLOUR_TOLERANCE).view(np.uint8)
