"""A hand as MediaPipe's 21 landmarks, and how it differs from the mean hand."""

from dataclasses import dataclass

import numpy as np

from handid.arrays import Array, Points
from handid.capture import geometry
from handid.lazy import lazy

WRIST, THUMB_BASE = 0, 1
FINGERS = {"index": [5, 6, 7, 8], "middle": [9, 10, 11, 12], "ring": [13, 14, 15, 16], "little": [17, 18, 19, 20]}
FINGER_BASES = [joints[0] for joints in FINGERS.values()]
FINGER_TIPS = [joints[-1] for joints in FINGERS.values()]
PALM_ANCHORS = [WRIST, THUMB_BASE, *FINGER_BASES]

# The mean hand, in palm lengths from the middle of the finger bases: x towards the thumb, y towards the wrist.
MEAN_ANCHORS = np.array([[0, 1], [0.366, 0.823], [0.34, -0.023], [0.104, -0.064], [-0.115, -0.016], [-0.329, 0.103]])
ANCHOR_WEIGHTS = np.array([1, 0.5, 1, 1, 1, 1])
FINGER_LENGTH, FINGER_WIDTH = 0.83, 0.2
PALM_OUTLINE = np.array(
    [[0.42, -0.14], [0.1, -0.17], [-0.17, -0.12], [-0.42, 0.0], [-0.44, 0.4], [-0.36, 0.8], [-0.25, 0.97], [0.3, 0.97],
     [0.55, 0.65], [0.44, 0.25]]
)  # fmt: skip


@dataclass(frozen=True)
class Hand:
    points: Points
    presence: float
    handedness: float  # the chance that it is a right hand, if the image is not mirrored

    @lazy
    def length(self) -> float:
        """From the wrist to the finger bases."""
        return max(float(np.linalg.norm(self.points[FINGER_BASES].mean(axis=0) - self.points[WRIST])), 1e-3)

    @lazy
    def frame(self) -> Array:
        """From the mean hand to the image. It mirrors a hand whose thumb is on the left, so selfies match."""
        return geometry.fit_affine(MEAN_ANCHORS, self.points[PALM_ANCHORS], ANCHOR_WEIGHTS)

    @lazy
    def thumb_side(self) -> int:
        """1 if the thumb is on the right when the fingers point up, else -1."""
        return 1 if np.linalg.det(self.frame[:, :2]) > 0 else -1

    @property
    def palm_chance(self) -> float:
        """The chance that the palm faces the camera: a right palm has its thumb on the right."""
        return self.handedness if self.thumb_side > 0 else 1 - self.handedness

    @lazy
    def distortion(self) -> float:
        """How far the palm is squeezed or bent from the mean one; 0 if it is only turned and scaled."""
        longest, shortest = np.linalg.svd(self.frame[:, :2], compute_uv=False)
        misfit = np.linalg.norm(geometry.apply(self.frame, MEAN_ANCHORS) - self.points[PALM_ANCHORS], axis=1).mean()
        return float((longest - shortest) / (longest + shortest + 1e-9) + misfit / self.length)

    @property
    def openness(self) -> float:
        """How far the fingertips reach beyond their bases; 1 on a flat, open hand."""
        up = (self.points[FINGER_BASES].mean(axis=0) - self.points[WRIST]) / self.length
        return float(np.mean((self.points[FINGER_TIPS] - self.points[FINGER_BASES]) @ up) / FINGER_LENGTH / self.length)

    def mirrored(self) -> "Hand":
        """The reading with the thumb on the other side."""
        flip = geometry.compose(self.frame * (-1, 1, 1), geometry.invert(self.frame))
        fingers = self.points[list(FINGERS.values())[::-1]].reshape(-1, 2)
        return Hand(np.r_[geometry.apply(flip, self.points[:5]), fingers], self.presence, 0.5)

    def distance_to(self, other: "Hand") -> float:
        """How far apart two readings put the palm, in palm lengths."""
        apart = self.points[PALM_ANCHORS] - other.points[PALM_ANCHORS]
        return float(np.linalg.norm(apart, axis=1).mean() / self.length)
