"""A region is a patch of skin in a standard pose. It is all that is kept of a photo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from handid.arrays import Array, Pixels, Points
from handid.capture import geometry
from handid.capture.geometry import Pyramid
from handid.capture.skin import Skin
from handid.lazy import lazy

OVERSAMPLING = 2  # regions hold twice the detail that today's networks read, for the sake of later ones
UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


@dataclass(frozen=True)
class Shape:
    """The size of a region in working pixels: the core that is stored as codes, and the margin on each side of it."""

    width: int
    height: int
    margin: int

    @property
    def padded(self) -> tuple[int, int]:
        return self.width + 2 * self.margin, self.height + 2 * self.margin

    @property
    def core(self) -> tuple[slice, slice]:
        return slice(self.margin, self.margin + self.height), slice(self.margin, self.margin + self.width)


PALM = Shape(128, 128, 32)
FINGER = Shape(32, 128, 16)
KNUCKLE = Shape(160, 80, 16)
KNUCKLE_SURFACE = Shape(160, 112, 16)
FINGERTIP = Shape(192, 192, 16)


@dataclass(frozen=True)
class Region:
    name: str
    shape: Shape
    pixels: Pixels  # RGB, OVERSAMPLING times `shape.padded`
    mask: Array  # uint8 at `shape.padded`; 1 where the photo shows this part of the hand
    outline: Points  # the corners of the core in the upright photo, in fractions of its width and height
    resolution: float  # photo pixels per working pixel
    landmarks: Points = field(default_factory=lambda: np.zeros((0, 2)))  # the hand's, in working pixels

    @lazy
    def colour(self) -> Pixels:
        return cv2.resize(self.pixels, self.shape.padded, interpolation=cv2.INTER_AREA)

    @lazy
    def skin(self) -> Skin:
        return Skin.of(self.colour, self.mask)

    @lazy
    def mirrored(self) -> bool:
        """Whether it was flipped to reach the standard pose: the other hand, or a selfie camera."""
        return bool(np.linalg.det(self.outline[[1, 3]] - self.outline[0]) < 0)

    def warped(self, linear: Array) -> "Region":
        """The region as it would look had its cut been turned, stretched or mirrored about its middle."""

        def warp(image: Array, interpolation: int, border: int) -> Array:
            size = image.shape[1], image.shape[0]
            frame = geometry.centred((np.array(size) - 1) / 2, linear[:, 0], linear[:, 1], size)
            return cv2.warpAffine(image, frame, size, flags=interpolation | cv2.WARP_INVERSE_MAP, borderMode=border)

        pixels = warp(self.pixels, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
        return replace(self, pixels=pixels, mask=warp(self.mask, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT))


@dataclass(frozen=True)
class Care:
    """How much trouble a capture is worth."""

    detail: float  # photo pixels wanted for each working pixel
    hasty: bool = False  # whether a plain hand may be cut at first sight, a few pixels off


FOR_ENROLLING, FOR_MATCHING = Care(OVERSAMPLING), Care(1.2, hasty=True)

Reading = Callable[[], list[Region]]


@dataclass(frozen=True)
class Capture:
    """What was found in a sample."""

    regions: Sequence[Region]
    alternatives: list[Reading] = field(default_factory=list)  # other ways to cut it, tried if the first finds no match
    advice: list[str] = field(default_factory=list)  # keys of `quality.ADVICE` that only the whole photo can show
    views: Callable[[], dict[str, Pixels]] = dict  # intermediate pictures for /inspect
    palm_odds: float | None = None  # of a whole hand: the log odds that it shows its palm

    @property
    def like_a_back(self) -> bool:
        """A shadow can make a palm look so, and such a probe is refused only once it has matched nobody."""
        return self.palm_odds is not None and self.palm_odds < 0


def cut(image: Pyramid, name: str, shape: Shape, frame: Array, skin: Points | None = None) -> Region:
    """The region whose working pixels `frame` places in the image, masked to the image and to the polygon `skin`."""
    width, height = shape.padded
    oversampled = geometry.compose(frame, geometry.scaling(1 / OVERSAMPLING))
    pixels = image.cut(oversampled, (OVERSAMPLING * width, OVERSAMPLING * height))
    mask = np.ones((height, width), np.uint8)
    for polygon in (UNIT_SQUARE * (image.size - 1), skin):
        if polygon is not None:
            corners = geometry.apply(geometry.invert(frame), polygon).round().clip(-30_000, 30_000).astype(np.int32)
            mask &= cv2.fillPoly(np.zeros_like(mask), [corners], 1) > 0
    core = UNIT_SQUARE * (shape.width, shape.height) + shape.margin - 0.5
    outline = (geometry.apply(frame, core) + 0.5) / image.size
    return Region(name, shape, pixels, mask, outline, geometry.scale_of(frame))
