"""Finds one hand in an image, as MediaPipe's 21 landmarks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from handid.capture import geometry, landmark_models
from handid.capture.detection import LAST_VIEWS, PLAIN_VIEWS, RELIT_VIEWS, View, Window, detect, look
from handid.capture.geometry import Pyramid, perpendicular, unit
from handid.capture.hand_model import WRIST, Hand
from handid.capture.quality import refusal
from handid.capture.relight import Light, as_shot, evened
from handid.errors import MultipleHands, NoHand
from handid.lazy import lazy
from handid.names import Device
from handid.runtime import Graph
from handid.timing import stage

LANDMARK_SIDE = 224
SURE_PRESENCE, LEAST_PRESENCE = 0.96, 0.5
SAME_READING = 0.1  # palm lengths
WELL_FRAMED = 0.3  # how far a hand's own window may be moved, turned and scaled from the one it was read in
RIVAL_SIZE = 0.6  # a second hand smaller than this is a bystander's


class HandFinder:
    def __init__(self, model_dir: Path, device: Device) -> None:
        paths = landmark_models.ensure(model_dir)
        self.detector = Graph(landmark_models.at_any_size(paths["palm_detection_full"]), device)
        self.rough = Graph(paths["hand_landmark_lite"], device)
        self.fine = Graph(paths["hand_landmark_full"], device)


@dataclass(frozen=True)
class _Sighting:
    """What the detector took for a hand, read only as closely as is asked for."""

    finder: HandFinder
    image: Pyramid
    window: Window
    light: Light

    @lazy
    def rough(self) -> Hand:
        return _read(self.finder.rough, self.image, self.window, self.light)

    @lazy
    def hand(self) -> Hand:
        """The detector's window is loose; a second look, framed by the first, is steadier."""
        return _read(self.finder.fine, self.image, _window_around(self.rough), self.light)

    @property
    def plain_at_first_sight(self) -> bool:
        own, given = _window_around(self.rough), self.window
        apart = math.hypot(*own.centre - given.centre, *own.up * own.side - given.up * given.side)
        return _is_clear(self.rough) and apart < WELL_FRAMED * own.side

    @property
    def beyond_doubt(self) -> bool:
        hand, rough = self.hand, self.rough
        agreed = hand.distance_to(rough) < SAME_READING and abs(hand.palm_chance - rough.palm_chance) < 0.4
        return _is_clear(hand) and agreed


class HandSearch:
    """The search of one image. However it is asked, no model looks at the same thing twice."""

    def __init__(self, finder: HandFinder, image: Pyramid) -> None:
        self._finder, self.image = finder, image
        self._sightings: dict[View, list[_Sighting]] = {}

    @stage("landmarks")
    def first_sight(self) -> Hand | None:
        """The small model's reading of a lone, plain hand, in half the time. Only its skin can bear it out."""
        sightings = next(filter(None, map(self._sighted_in, PLAIN_VIEWS)), [])
        return sightings[0].rough if len(sightings) == 1 and sightings[0].plain_at_first_sight else None

    @stage("landmarks")
    def readings(self) -> list[Hand]:
        """Of the one hand in the image, best first. There are several only when the models are unsure."""
        found: list[_Sighting] = []
        for view in (*PLAIN_VIEWS, *RELIT_VIEWS, *LAST_VIEWS):
            seen = sorted(self._hands_in(view), key=lambda one: one.hand.length * one.hand.presence**4, reverse=True)
            if any(_is_rival(seen[0].hand, other.hand) for other in seen[1:]):
                raise refusal(MultipleHands, "one_hand")
            if view in PLAIN_VIEWS and seen and seen[0].beyond_doubt:
                return [seen[0].hand]
            found += seen[:1]
            if view not in PLAIN_VIEWS and len(found) >= 2 and max(one.hand.presence for one in found) >= SURE_PRESENCE:
                break
        if found:
            best = max(found, key=lambda one: one.hand.presence)
            if readings := _consensus([*(one.hand for one in found), *self._second_opinions(best)]):
                return readings
        raise NoHand("No hand was found. Show one whole, open hand in good light, filling most of the picture.")

    @stage("landmarks")
    def other_readings(self, known: list[Hand]) -> list[Hand]:
        """For when the skin belies the known ones. The models can be sure of the lit half of a hand in a shadow."""
        new: list[Hand] = []
        for hand in (one.hand for view in RELIT_VIEWS for one in islice(self._hands_in(view), 1)):
            if all(hand.distance_to(other) >= SAME_READING for other in known + new) and not _is_apart(known[0], hand):
                new.append(hand)
        return new

    def _sighted_in(self, view: View) -> list[_Sighting]:
        if view not in self._sightings:
            windows = detect(self._finder.detector, self.image, view)
            self._sightings[view] = [_Sighting(self._finder, self.image, window, view.light) for window in windows]
        return self._sightings[view]

    def _hands_in(self, view: View) -> Iterator[_Sighting]:
        surest = 0.0
        for sighting in self._sighted_in(view):
            if surest >= SURE_PRESENCE and sighting.window.logit < 0.5:
                break
            surest = max(surest, sighting.hand.presence)
            if sighting.hand.presence >= LEAST_PRESENCE:
                yield sighting

    def _second_opinions(self, sighting: _Sighting) -> Iterator[Hand]:
        """The models' mistakes, such as a thumb on the wrong side, seldom survive a mirror or another light."""
        window = _window_around(sighting.hand)
        for mirrored, light, zoom in ((True, sighting.light, 1.0), (True, evened, 1.2), (False, as_shot, 0.9)):
            yield _read(
                self._finder.fine, self.image, replace(window, side=window.side * zoom, mirrored=mirrored), light
            )


def _read(graph: Graph, image: Pyramid, window: Window, light: Light) -> Hand:
    step, size = window.up * window.side / LANDMARK_SIDE, (LANDMARK_SIDE, LANDMARK_SIDE)
    frame = geometry.centred(window.centre, perpendicular(step) * (-1 if window.mirrored else 1), -step, size)
    points, presence, handedness, _ = look(graph, image, frame, LANDMARK_SIDE, light)
    right = 1 - handedness.item() if window.mirrored else handedness.item()
    return Hand(geometry.apply(frame, points.reshape(21, 3)[:, :2] - 0.5), presence.item(), right)


def _is_clear(hand: Hand) -> bool:
    return hand.presence >= SURE_PRESENCE and abs(hand.palm_chance - 0.5) > 0.3


def _window_around(hand: Hand) -> Window:
    up = unit(hand.points[[5, 9, 9, 13]].mean(axis=0) - hand.points[WRIST])
    axes = np.stack([perpendicular(up), up])
    # Fingertips are left out: they move too much to frame a hand by.
    upright = hand.points[[0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]] @ axes.T
    low, high = upright.min(axis=0), upright.max(axis=0)
    return Window((low + high) / 2 @ axes + 0.1 * (high - low)[1] * up, up, max(2.0 * (high - low).max(), 1.0))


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
