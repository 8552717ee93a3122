"""Cuts the palm and the four inner fingers from a photo of a whole hand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from handid.arrays import Array
from handid.capture import geometry, skin
from handid.capture.decode import Photo
from handid.capture.geometry import Pyramid, perpendicular, unit
from handid.capture.hand_model import FINGER_WIDTH, FINGERS, PALM_OUTLINE, Hand
from handid.capture.landmarks import HandFinder, HandSearch
from handid.capture.regions import FINGER, PALM, Capture, Care, Reading, Region, cut
from handid.capture.side import palm_odds
from handid.lazy import LazyList

PALM_CENTRE, PALM_SIDE = np.array([0.0, 0.35]), 0.78
SEARCH_SIDE = 700  # pixels; enough to cut a hand of the usual size without decoding again
CLEARLY_A_PALM, LINES_IN_PLACE = 4.0, 6.0  # log odds
FLAT_POSE = 0.07  # a hand that strays further than this from the mean one is tilted or cupped
PLAIN_POSE = 1.5 * FLAT_POSE  # further off, it may as well be misread

# Turned either way, larger, smaller, and stretched along each axis: further than the kernel's slack reaches.
RETRY_WARPS = np.eye(2) + 0.16 * np.array(
    [[[0, -1], [1, 0]], [[0, 1], [-1, 0]], [[1, 0], [0, 1]], [[-1, 0], [0, -1]], [[1, 0], [0, -1]], [[-1, 0], [0, 1]]]
)


@dataclass(frozen=True)
class _Cut:
    """One reading of the hand, and what its skin says for it."""

    image: Pyramid
    hand: Hand
    regions: Sequence[Region]
    odds: float

    @classmethod
    def of(cls, image: Pyramid, hand: Hand, doubt: float = 0) -> "_Cut":
        regions = _palm_and_fingers(image, hand)
        return cls(image, hand, regions, palm_odds(hand, regions[0]) - doubt)


def search_of(finder: HandFinder, photo: Photo) -> HandSearch:
    return HandSearch(finder, Pyramid(photo.pixels(SEARCH_SIDE)))


def in_detail(photo: Photo, searched: Pyramid, hands: list[Hand], palm_length: float) -> tuple[Pyramid, list[Hand]]:
    """The photo, large enough to give the first palm `palm_length` pixels if it can, and the hands within it."""
    pixels = photo.pixels(searched.size.max() * palm_length / hands[0].length)
    growth = max(pixels.shape[:2]) / searched.size.max()
    if growth <= 1:
        return searched, hands
    scaling = geometry.scaling(growth)
    return Pyramid(pixels), [replace(hand, points=geometry.apply(scaling, hand.points)) for hand in hands]


def capture_hand(finder: HandFinder, photo: Photo, care: Care) -> Capture:
    search = search_of(finder, photo)

    def judged(hands: list[Hand]) -> list[_Cut]:
        image, hands = in_detail(photo, search.image, hands, care.detail * PALM.width / PALM_SIDE)
        return [_Cut.of(image, hand) for hand in hands]

    if care.hasty and (plain := search.first_sight()) and plain.distortion < PLAIN_POSE:
        cuts = judged([plain])
        if cuts[0].odds >= LINES_IN_PLACE:
            return _captured(cuts)
    hands = search.readings()
    cuts = judged(hands)
    if max(one.odds for one in cuts) < (LINES_IN_PLACE if hands[0].distortion > FLAT_POSE else CLEARLY_A_PALM):
        cuts += [one for other in search.other_readings(hands) for one in judged([other])]
    if cuts[0].odds < CLEARLY_A_PALM:
        # With the thumb hidden, the landmarks often come out mirrored.
        cuts.append(_Cut.of(cuts[0].image, cuts[0].hand.mirrored(), doubt=2))
    return _captured(cuts)


def _captured(cuts: list[_Cut]) -> Capture:
    """The cut that looks most like a palm leads; the models' own first choice has a head start."""
    best, *others = sorted(cuts, key=lambda one: -one.odds - (one is cuts[0]))
    odds = max(one.odds for one in cuts)
    alternatives: list[Reading] = [partial(list, other.regions) for other in others]
    if others or best.hand.distortion > FLAT_POSE or odds < LINES_IN_PLACE:
        alternatives += [partial(_warped_palm, best.regions, warp) for warp in RETRY_WARPS]
    return Capture(best.regions, alternatives, pose_advice(best.image, best.hand), palm_odds=odds)


def pose_advice(image: Pyramid, hand: Hand) -> list[str]:
    findings = {
        "open_hand": hand.openness < 0.7,
        "face_camera": hand.distortion > 2.5 * FLAT_POSE,
        "whole_hand": ((hand.points[5:] < 0) | (hand.points[5:] > image.size)).any(),
    }
    return [advice for advice, found in findings.items() if found]


def skin_tint(region: Region) -> Array:
    seen = region.mask[region.shape.core][::4, ::4] > 0
    tints = skin.tint(region.colour[region.shape.core][::4, ::4])
    return np.median(tints[seen], axis=0) if seen.any() else np.zeros(2)


def masked_to_skin(region: Region, frame: Array, hand: Hand, tint: Array) -> Region:
    """The region with the hand's landmarks, and without what has another colour than its skin."""
    mask = region.mask & skin.tinted_like(region.colour, tint)
    return replace(region, mask=mask, landmarks=geometry.apply(geometry.invert(frame), hand.points))


def _warped_palm(regions: Sequence[Region], warp: Array) -> list[Region]:
    palm, *fingers = regions
    return [palm.warped(warp), *fingers]


def cut_palm(image: Pyramid, hand: Hand, name: str = "palm") -> tuple[Region, Array]:
    """The square between wrist and fingers, on whichever side faces the camera, and its frame."""
    x_step, y_step = np.eye(2) * PALM_SIDE / PALM.width
    frame = geometry.compose(hand.frame, geometry.centred(PALM_CENTRE, x_step, y_step, PALM.padded))
    return cut(image, name, PALM, frame, geometry.apply(hand.frame, PALM_OUTLINE)), frame


def _palm_and_fingers(image: Pyramid, hand: Hand) -> Sequence[Region]:
    """The fingers are cut only when asked for: most probes are decided by the palm."""
    palm, frame = cut_palm(image, hand)
    tint = skin_tint(palm)
    fingers = (partial(_finger, image, hand, name, tint) for name in FINGERS)
    return LazyList([partial(masked_to_skin, palm, frame, hand, tint), *fingers])


def _finger(image: Pyramid, hand: Hand, name: str, tint: Array) -> Region:
    spine = hand.points[FINGERS[name]]
    # The base landmark lies inside the palm; the finger's own skin starts a third of the way to the first joint.
    start, tip = spine[0] + (spine[1] - spine[0]) / 3, spine[3]
    across = perpendicular(unit(tip - start)) * hand.thumb_side * FINGER_WIDTH * geometry.scale_of(hand.frame)
    frame = geometry.centred((start + tip) / 2, across / FINGER.width, (start - tip) / FINGER.height, FINGER.padded)
    outline = np.concatenate([spine + 0.45 * across, spine[::-1] - 0.45 * across])
    return masked_to_skin(cut(image, name, FINGER, frame, outline), frame, hand, tint)
