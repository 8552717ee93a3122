"""Cuts major knuckles: centred on their creases, with the finger running left to right."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from handid.arrays import Array
from handid.capture import geometry
from handid.capture.decode import Photo
from handid.capture.geometry import Pyramid, perpendicular, unit
from handid.capture.hand import cut_palm, in_detail, masked_to_skin, pose_advice, search_of, skin_tint
from handid.capture.hand_model import FINGER_WIDTH, FINGERS, Hand
from handid.capture.landmarks import HandFinder
from handid.capture.quality import refusal
from handid.capture.regions import KNUCKLE, Capture, Reading, Region, cut
from handid.capture.side import palm_odds
from handid.capture.skin import blur
from handid.errors import WrongSide

COVERED = 0.9  # of the finger's width, by the region's height
WIDTHS = {"index": 1.0, "middle": 1.0, "ring": 0.95, "little": 0.87}
SURVEY, SURVEY_WIDTH = (96, 56), 32  # a small cut, and the finger's width in it, on which the centre is refined
# End for end, and the mirror images that a selfie camera gives.
OTHER_WAYS = [np.diag(signs) for signs in ((-1.0, -1.0), (-1.0, 1.0), (1.0, -1.0))]


@dataclass(frozen=True)
class Pose:
    centre: Array
    along: Array  # unit vector
    width: float
    mirrored: bool = False

    def frame(self, size: tuple[int, int], finger_pixels: float) -> Array:
        step = self.along * self.width / finger_pixels
        return geometry.centred(self.centre, step, perpendicular(step) * (-1 if self.mirrored else 1), size)

    @property
    def region_frame(self) -> Array:
        return self.frame(KNUCKLE.padded, KNUCKLE.height / COVERED)


def on_creases(image: Pyramid, pose: Pose) -> Pose:
    """Move to the middle between the finger's edges, then along it to where lines cross it most."""
    frame = pose.frame(SURVEY, SURVEY_WIDTH)
    log = np.log(image.cut(frame, SURVEY).astype(np.float32) + 8)
    middle_x, middle_y = (np.array(SURVEY) - 1) / 2

    edges = np.abs(cv2.Sobel(log, -1, 0, 1)).sum(axis=2)[:, 28:-28].mean(axis=1).clip(0, 3)
    edges = blur(edges[:, None], 1.5)[:, 0]
    offsets = np.arange(SURVEY[1] - SURVEY_WIDTH) + SURVEY_WIDTH / 2 - middle_y
    y = (
        middle_y
        + offsets[(np.sqrt(edges[:-SURVEY_WIDTH] * edges[SURVEY_WIDTH:]) * np.exp(-(offsets**2) / 200)).argmax()]
    )

    band = log[int(y) - 9 : int(y) + 11, :, 1]
    crossing = np.median(np.abs(cv2.Sobel(cv2.blur(band, (1, 5)), -1, 2, 0)), axis=0)
    offsets = np.arange(SURVEY[0]) - middle_x
    x = (blur(crossing[None], 7)[0] * np.exp(-(offsets**2) / 700)).argmax()
    return replace(pose, centre=geometry.apply(frame, np.array([x, y])))


def cut_knuckle(image: Pyramid, name: str, pose: Pose) -> Region:
    along, across = pose.along * 2 * pose.width, perpendicular(pose.along) * 0.46 * pose.width
    finger = pose.centre + np.array([along + across, along - across, -along - across, across - along])
    return cut(image, name, KNUCKLE, pose.region_frame, finger)


def either_way(region: Region) -> Capture:
    return Capture([region], [partial(_turned, region, way) for way in OTHER_WAYS])


def _turned(region: Region, way: Array) -> list[Region]:
    return [region.warped(way)]


def capture_hand_back(finder: HandFinder, photo: Photo, detail: float) -> Capture:
    search, palm_length = search_of(finder, photo), detail * KNUCKLE.height / COVERED / FINGER_WIDTH
    image, (hand, *others) = in_detail(photo, search.image, search.readings(), palm_length)
    regions = _knuckles_and_back(image, hand)
    if palm_odds(hand, regions[-1]) > 0:
        raise refusal(WrongSide, "show_back")
    alternatives: list[Reading] = [partial(_knuckles_and_back, image, other) for other in others]
    return Capture(regions, alternatives, pose_advice(image, hand))


def _knuckles_and_back(image: Pyramid, hand: Hand) -> list[Region]:
    # The fingers' own lengths give the scale, since the wrist is often out of frame.
    width = 0.245 * np.linalg.norm(np.diff(hand.points[list(FINGERS.values())], axis=1), axis=2).sum(axis=1).mean()
    cuts = []
    for name, joints in FINGERS.items():
        base, knuckle, last_joint, _ = hand.points[joints]
        pose = on_creases(image, Pose(knuckle, unit(last_joint - base), width * WIDTHS[name], hand.thumb_side < 0))
        cuts.append((cut_knuckle(image, name, pose), pose.region_frame))
    # The veins and tendons of the back survive a blur that wipes out the knuckles' creases.
    cuts.append(cut_palm(image, hand, "back"))
    tint = skin_tint(cuts[-1][0])
    return [masked_to_skin(region, frame, hand, tint) for region, frame in cuts]
