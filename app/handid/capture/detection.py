"""Shows an image to MediaPipe's palm detector in several ways, and gives a window around each hand that it sees."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from handid.arrays import Array
from handid.capture import geometry
from handid.capture.geometry import Pyramid, perpendicular, unit
from handid.capture.relight import Light, as_shot, balanced, evened, tinted
from handid.runtime import Graph

LEAST_PALM_LOGIT = -1.0


@dataclass(frozen=True)
class Window:
    """The square that the landmark model looks at."""

    centre: Array
    up: Array
    side: float
    logit: float = 0.0
    mirrored: bool = False


@dataclass(frozen=True)
class View:
    """A square of the image, as the detector is shown it."""

    zoom: float
    turn: float
    light: Light
    offset: tuple[float, float] = (0, 0)  # of the image's size
    side: int = 192
    smallest_window: float = 0  # of the view; beside a smaller hand it might miss a second one, so it reports none

    def frame(self, image: Pyramid) -> Array:
        step = np.array([np.cos(self.turn), np.sin(self.turn)]) * image.size.max() / self.zoom / self.side
        centre = (image.size - 1) / 2 + image.size * self.offset
        return geometry.centred(centre, step, perpendicular(step), (self.side, self.side))


# A hand that fills the frame is missed without a border. The first view costs a quarter of the others.
PLAIN_VIEWS = View(0.8, 0, as_shot, side=96, smallest_window=0.6), View(0.8, 0, as_shot)
RELIT_VIEWS = View(0.8, np.pi, evened), View(0.8, 0, tinted)
LAST_VIEWS = (
    View(0.55, np.pi / 2, as_shot),
    View(0.55, np.pi, tinted),
    View(0.55, np.pi / 2, balanced),
    View(1.1, -np.pi / 2, evened),
    View(1.1, np.pi, tinted),
    # A far hand.
    *(View(1.7, 0, evened, (0.22 * x, 0.22 * y)) for x, y in ((0, 0), (-1, -1), (1, -1), (-1, 1), (1, 1))),
)


def look(graph: Graph, image: Pyramid, frame: Array, side: int, light: Light) -> list[Array]:
    """What one of MediaPipe's models makes of a square of the image."""
    pixels = light(image.cut(frame, (side, side), cv2.BORDER_CONSTANT))
    return [output[0] for output in graph(pixels.transpose(2, 0, 1)[None])]


def detect(detector: Graph, image: Pyramid, view: View) -> list[Window]:
    """The likeliest first."""
    frame = view.frame(image)
    boxes, logits = look(detector, image, frame, view.side, view.light)
    windows = list(_windows(boxes, logits[:, 0], _anchors(view.side), frame))
    smallest = view.smallest_window * view.side * geometry.scale_of(frame)
    return [] if any(window.side < smallest for window in windows) else windows


def _windows(boxes: Array, logits: Array, anchors: Array, frame: Array) -> Iterator[Window]:
    likely = np.flatnonzero(logits > LEAST_PALM_LOGIT)
    boxes, logits = boxes[likely], logits[likely]
    centres, sides = boxes[:, :2] + anchors[likely], boxes[:, 2:4].max(axis=1)
    left = sides > 0
    for _ in range(3):
        if not left.any():
            return
        top = np.flatnonzero(left)[logits[left].argmax()]
        same = left & (np.linalg.norm(centres - centres[top], axis=1) <= 0.5 * sides[top])
        left &= ~same
        weights = 1 / (1 + np.exp(-logits[same]))
        weights /= weights.sum()
        up = unit(weights @ (boxes[same, 8:10] - boxes[same, 4:6]))  # wrist to middle finger base
        side = weights @ sides[same]
        centre = geometry.apply(frame, weights @ centres[same] + 0.5 * side * up)
        yield Window(centre, unit(frame[:, :2] @ up), 2.6 * side * geometry.scale_of(frame), logits[top])


@cache
def _anchors(side: int) -> Array:
    """The (x, y) from which each of the detector's boxes is measured."""
    grids = (
        (geometry.grid(side // cell, side // cell).reshape(-1, 2).repeat(count, axis=0) + 0.5) * cell - 0.5
        for cell, count in ((8, 2), (16, 6))
    )
    return np.concatenate(list(grids))
