"""Finds the major knuckle on a photo of the back of one finger, at any angle."""

import cv2
import numpy as np

from handid.arrays import Array, Pixels
from handid.capture import geometry
from handid.capture.decode import Photo
from handid.capture.geometry import Pyramid
from handid.capture.knuckles import COVERED, Pose, cut_knuckle, either_way, on_creases
from handid.capture.regions import KNUCKLE, Capture
from handid.errors import NoHand
from handid.runtime import Graph

SEGMENTER_SIDE, SEGMENTER_STRIDE = 128, 4
NO_FINGER = "No finger was found. Show the back of one finger, in good light, filling most of the picture."


def segmenter_input(pixels: Pixels) -> Array:
    centred = pixels.transpose(2, 0, 1).astype(np.float32) - pixels.mean()
    return (centred / (centred.std() + 8)).astype(np.float32)  # type: ignore[no-any-return]


def _segment(segmenter: Graph, image: Pyramid, centre: Array, along: Array, side: float) -> Pose:
    """The mean of the segmenter's answers for a square of the image and for the same square turned over."""
    step, size = along * side / SEGMENTER_SIDE, (SEGMENTER_SIDE, SEGMENTER_SIDE)
    frame = geometry.centred(centre, step, geometry.perpendicular(step), size)
    seen = segmenter_input(image.cut(frame, size, cv2.BORDER_CONSTANT))
    upright, turned = segmenter(np.stack([seen, seen[:, ::-1, ::-1]]))[0]
    finger, knuckle, cosine, sine, log_width = (upright + turned[:, ::-1, ::-1]) / 2
    places = (np.indices(knuckle.shape)[::-1] + 0.5) * SEGMENTER_STRIDE - 0.5
    peak = np.unravel_index(knuckle.argmax(), knuckle.shape)
    if finger[peak] < -1:
        raise NoHand(NO_FINGER)
    weights = np.exp(knuckle - knuckle.max()) * (np.abs(places - places[:, *peak, None, None]).max(axis=0) <= 12)
    weights /= weights.sum()
    angle = np.arctan2((sine * weights).sum(), (cosine * weights).sum()) / 2
    return Pose(
        geometry.apply(frame, (places * weights).sum(axis=(1, 2))),
        geometry.unit(frame[:, :2] @ (np.cos(angle), np.sin(angle))),
        25 * np.exp((log_width * weights).sum()) * side / SEGMENTER_SIDE,
    )


def segmented_pose(segmenter: Graph, image: Pyramid) -> Pose:
    pose = _segment(segmenter, image, (image.size - 1) / 2, np.array([1.0, 0.0]), image.size.max())
    # Looking again, level and at a standard size, makes the answer the same at every angle and distance.
    for _ in range(2):
        pose = _segment(segmenter, image, pose.centre, pose.along, 5 * pose.width)
    return on_creases(image, pose)


def capture_finger(segmenter: Graph, photo: Photo, detail: float) -> Capture:
    # A finger is seldom narrower than a tenth of a photo of it.
    image = Pyramid(photo.pixels(detail * 10 * KNUCKLE.height / COVERED))
    return either_way(cut_knuckle(image, "knuckle", segmented_pose(segmenter, image)))
