"""Finds one hand in an image, as MediaPipe's 21 landmarks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from handid.arrays import Array, Pixels
from handid.capture import geometry, landmark_models
from handid.capture.geometry import Pyramid, perpendicular, unit
from handid.capture.hand_model import WRIST, Hand
from handid.capture.quality import refusal
from handid.capture.relight import Light, as_shot, balanced, evened, tinted
from handid.errors import MultipleHands, NoHand
from handid.names import Device
from handid.runtime import Graph
from handid.timing import stage

DETECTOR_SIDE, LANDMARK_SIDE = 192, 224
GLANCE_SIDE = 96  # the detector's first look, at a quarter of the cost
GLANCED_WINDOW = 0.6  # of that look; beside a smaller hand it might miss a second one
LEAST_PALM_LOGIT = -1.0
SURE_PRESENCE, LEAST_PRESENCE = 0.96, 0.5
SAME_READING = 0.1  # palm lengths
RIVAL_SIZE = 0.6  # a second hand smaller than this is a bystander's


@dataclass(frozen=True)
class _Window:
    """The square that the landmark model looks at."""

    centre: Array
    up: Array
    side: float
    logit: float = 0.0
    mirrored: bool = False


@dataclass(frozen=True)
class _View:
    """A square of the image, as the detector is shown it."""

    frame: Array
    side: int
    light: Light


class HandFinder:
    def __init__(self, model_dir: Path, device: Device) -> None:
        paths = landmark_models.ensure(model_dir)
        self._detector = Graph(landmark_models.at_any_size(paths["palm_detection_full"]), device)
        self._rough = Graph(paths["hand_landmark_lite"], device)
        self._fine = Graph(paths["hand_landmark_full"], device)
        self.graphs = [self._detector, self._rough, self._fine]

    @stage("landmarks")
    def find(self, image: Pyramid) -> list[Hand]:
        """Readings of the one hand in the image, best first. There are several only when the models are unsure."""
        found: list[tuple[Hand, Light]] = []
        for number, view in enumerate(_views(image)):
            seen = self._hands_in(image, view)
            seen.sort(key=lambda sighting: sighting[0].length * sighting[0].presence ** 4, reverse=True)
            if any(_is_rival(seen[0][0], other) for other, _ in seen[1:]):
                raise refusal(MultipleHands, "one_hand")
            if number <= 1 and seen and seen[0][1]:
                return [seen[0][0]]
            found += [(hand, view.light) for hand, _ in seen[:1]]
            if number >= 2 and len(found) >= 2 and max(hand.presence for hand, _ in found) >= SURE_PRESENCE:
                break
        if found:
            hand, light = max(found, key=lambda sighting: sighting[0].presence)
            if readings := _consensus([*(hand for hand, _ in found), *self._second_opinions(image, hand, light)]):
                return readings
        raise NoHand("No hand was found. Show one whole, open hand in good light, filling most of the picture.")

    @stage("landmarks")
    def other_readings(self, image: Pyramid, known: list[Hand]) -> list[Hand]:
        """For when the skin belies the known ones. The models can be sure of the lit half of a hand in a shadow."""
        seen = [hand for view in islice(_views(image), 2, 4) for hand, _ in self._hands_in(image, view)[:1]]
        new: list[Hand] = []
        for hand in seen:
            if all(hand.distance_to(other) >= SAME_READING for other in known + new) and not _is_apart(known[0], hand):
                new.append(hand)
        return new

    def _hands_in(self, image: Pyramid, view: _View) -> list[tuple[Hand, bool]]:
        """Each hand that the detector sees in this view, and whether its reading is beyond doubt."""
        seen: list[tuple[Hand, bool]] = []
        for window in self._detect(image, view):
            if view.side == GLANCE_SIDE and window.side < GLANCED_WINDOW * view.side * geometry.scale_of(view.frame):
                return []
            if any(hand.presence >= SURE_PRESENCE for hand, _ in seen) and window.logit < 0.5:
                break
            rough = self._read(self._rough, image, window, view.light)
            # The detector's window is loose; a second look, framed by the first, is much steadier.
            hand = self._read(self._fine, image, _window_around(rough), view.light)
            if hand.presence >= LEAST_PRESENCE:
                sure = hand.presence >= SURE_PRESENCE and abs(hand.palm_chance - 0.5) > 0.3
                agreed = hand.distance_to(rough) < SAME_READING and abs(hand.palm_chance - rough.palm_chance) < 0.4
                seen.append((hand, sure and agreed))
        return seen

    def _second_opinions(self, image: Pyramid, hand: Hand, light: Light) -> Iterator[Hand]:
        """The models' mistakes, such as a thumb on the wrong side, seldom survive a mirror or another light."""
        window = _window_around(hand)
        for mirrored, other_light, zoom in ((True, light, 1.0), (True, evened, 1.2), (False, as_shot, 0.9)):
            yield self._read(
                self._fine, image, replace(window, side=window.side * zoom, mirrored=mirrored), other_light
            )

    def _detect(self, image: Pyramid, view: _View) -> Iterator[_Window]:
        pixels = image.cut(view.frame, (view.side, view.side), cv2.BORDER_CONSTANT)
        boxes, logits = (output[0] for output in self._detector(_network_input(pixels, view.light)))
        likely = np.flatnonzero(logits[:, 0] > LEAST_PALM_LOGIT)
        boxes, logits, anchors = boxes[likely], logits[likely, 0], _anchors(view.side)[likely]
        centres, sides = boxes[:, :2] + anchors, boxes[:, 2:4].max(axis=1)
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
            centre = geometry.apply(view.frame, weights @ centres[same] + 0.5 * side * up)
            yield _Window(centre, unit(view.frame[:, :2] @ up), 2.6 * side * geometry.scale_of(view.frame), logits[top])

    def _read(self, graph: Graph, image: Pyramid, window: _Window, light: Light) -> Hand:
        step, size = window.up * window.side / LANDMARK_SIDE, (LANDMARK_SIDE, LANDMARK_SIDE)
        frame = geometry.centred(window.centre, perpendicular(step) * (-1 if window.mirrored else 1), -step, size)
        points, presence, handedness, _ = graph(_network_input(image.cut(frame, size, cv2.BORDER_CONSTANT), light))
        right = 1 - handedness.item() if window.mirrored else handedness.item()
        return Hand(geometry.apply(frame, points.reshape(21, 3)[:, :2] - 0.5), presence.item(), right)


def _views(image: Pyramid) -> Iterator[_View]:
    """Ways to show the image to the detector, likeliest first."""

    def view(zoom: float, turn: float, light: Light, offset: Array | float = 0.0, side: int = DETECTOR_SIDE) -> _View:
        step = np.array([np.cos(turn), np.sin(turn)]) * image.size.max() / zoom / side
        frame = geometry.centred((image.size - 1) / 2 + offset, step, perpendicular(step), (side, side))
        return _View(frame, side, light)

    yield view(0.8, 0, as_shot, side=GLANCE_SIDE)  # a hand that fills the frame is missed without a border
    yield view(0.8, 0, as_shot)
    yield view(0.8, np.pi, evened)
    yield view(0.8, 0, tinted)
    yield view(0.55, np.pi / 2, as_shot)
    yield view(0.55, np.pi, tinted)
    yield view(0.55, np.pi / 2, balanced)
    yield view(1.1, -np.pi / 2, evened)
    yield view(1.1, np.pi, tinted)
    for corner in ((0, 0), (-1, -1), (1, -1), (-1, 1), (1, 1)):  # a far hand
        yield view(1.7, 0, evened, image.size * 0.22 * corner)


@cache
def _anchors(side: int) -> Array:
    """The (x, y) from which each of the detector's boxes is measured."""
    grids = (
        (geometry.grid(side // cell, side // cell).reshape(-1, 2).repeat(count, axis=0) + 0.5) * cell - 0.5
        for cell, count in ((8, 2), (16, 6))
    )
    return np.concatenate(list(grids))


def _network_input(pixels: Pixels, light: Light) -> Array:
    return light(pixels).transpose(2, 0, 1)[None]


def _window_around(hand: Hand) -> _Window:
    up = unit(hand.points[[5, 9, 9, 13]].mean(axis=0) - hand.points[WRIST])
    axes = np.stack([perpendicular(up), up])
    # Fingertips are left out: they move too much to frame a hand by.
    upright = hand.points[[0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]] @ axes.T
    low, high = upright.min(axis=0), upright.max(axis=0)
    return _Window((low + high) / 2 @ axes + 0.1 * (high - low)[1] * up, up, max(2.0 * (high - low).max(), 1.0))


def _consensus(hands: list[Hand]) -> list[Hand]:
    """The mean of each group of readings that agree, the best supported first."""
    groups: list[list[Hand]] = []
    for hand in sorted(hands, key=lambda hand: -hand.presence):
        if hand.presence >= LEAST_PRESENCE:
            group = next((group for group in groups if group[0].distance_to(hand) < SAME_READING), [])
            if not group:
                groups.append(group)
            group.append(hand)
    groups.sort(key=lambda group: -sum(hand.presence**4 for hand in group))
    if sum(hand.presence for group in groups for hand in group) < 2.5:
        return []  # one or two glimpses that the other looks did not bear out
    return [
        Hand(
            np.mean([hand.points for hand in group], axis=0),
            group[0].presence,
            float(np.mean([hand.handedness for hand in group])),
        )
        for group in groups[:3]
    ]


def _is_apart(hand: Hand, other: Hand) -> bool:
    return bool(np.linalg.norm(hand.points.mean(axis=0) - other.points.mean(axis=0)) > 0.8 * hand.length)


def _is_rival(hand: Hand, other: Hand) -> bool:
    return _is_apart(hand, other) and other.presence >= SURE_PRESENCE and other.length > RIVAL_SIZE * hand.length
