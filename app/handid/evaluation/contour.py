"""The papers' own segmentations, for a plain background: a hand by its contour, a knuckle by its edges."""

from itertools import pairwise

import cv2
import numpy as np
import scipy  # loads its slow signal module only when that is used

from handid.arrays import Array, Points
from handid.capture import geometry
from handid.capture.decode import Photo
from handid.capture.geometry import Pyramid, perpendicular, unit
from handid.capture.hand_model import FINGERS
from handid.capture.knuckles import Pose, cut_knuckle, either_way
from handid.capture.regions import FINGER, PALM, Capture, cut
from handid.errors import NoHand

WORKING_SIDE = 500
PALM_SIDE, PALM_GAP = 1.4, 0.2  # in distances between the outer valleys
RING = ([0, 0, 0, 1, 2, 2, 2, 1], [0, 1, 2, 2, 2, 1, 0, 0])
NO_OUTLINE = "The outline of four spread fingers was not found. This segmentation needs a plain background."


def _working_grey(data: bytes) -> tuple[Pyramid, Array, Array]:
    image = Pyramid(Photo(data).pixels(2 * WORKING_SIDE))
    step = image.size.max() / WORKING_SIDE
    frame = geometry.scaling(step)
    colour = image.cut(frame, tuple(np.ceil(image.size / step).astype(int)))
    # As grey, the channel in which skin stands out most: red on a dark ground, where blue and green pegs then vanish.
    return image, frame, colour[..., colour[::8, ::8].std(axis=(0, 1)).argmax()].copy()


def _otsu_mask(grey: Array) -> Array:
    ground = np.median(np.r_[grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    # The root keeps a shaded finger on the hand's side of the threshold.
    contrast = np.sqrt(255 * np.maximum(grey - ground if ground < 128 else ground - grey, 0))
    return cv2.threshold(contrast.astype(np.uint8), 0, 1, cv2.THRESH_OTSU)[1]  # type: ignore[no-any-return]


def kirsch(grey: Array) -> Array:
    responses = []
    for turn in range(8):
        kernel = np.zeros((3, 3), np.float32)
        kernel[RING] = np.roll([5, 5, 5, -3, -3, -3, -3, -3], turn)
        responses.append(cv2.filter2D(grey, cv2.CV_32F, kernel))
    return np.max(responses, axis=0)  # type: ignore[no-any-return]


def _hand_mask(grey: Array) -> tuple[Array, Points]:
    """Otsu's mask, less the strongest Kirsch edges, which parts the fingers from pegs and from each other."""
    mask, edges = _otsu_mask(grey), kirsch(grey)
    mask &= edges <= np.quantile(edges, 0.993)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not outlines:
        raise NoHand(NO_OUTLINE)
    outline = max(outlines, key=cv2.contourArea)
    return cv2.drawContours(np.zeros_like(mask), [outline], -1, 1, -1), outline[:, 0].astype(float)


def _valleys(mask: Array, outline: Points) -> Points:
    """The three valleys between the fingers, the index finger's first."""
    depth = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    radius, centre = depth.max(), np.array(np.unravel_index(depth.argmax(), depth.shape)[::-1])
    outline = np.roll(outline, -np.linalg.norm(outline - centre, axis=1).argmin(), axis=0)
    reach = np.linalg.norm(outline - centre, axis=1)
    tips = scipy.signal.find_peaks(reach, height=1.6 * radius, prominence=0.45 * radius)[0]
    if len(tips) < 4:
        raise NoHand(NO_OUTLINE)
    ends = np.r_[tips, tips[0] + len(outline)]
    valleys = outline[
        [(start + np.roll(reach, -start)[: end - start].argmin()) % len(outline) for start, end in pairwise(ends)]
    ]
    triples = [np.arange(first, first + 3) % len(tips) for first in range(len(tips))]
    chosen = min(triples, key=lambda triple: np.linalg.norm(np.diff(valleys[triple], axis=0), axis=1).max())
    if not 0.5 * radius < np.linalg.norm(valleys[chosen[0]] - valleys[chosen[2]]) < 1.8 * radius:
        raise NoHand(NO_OUTLINE)
    # The index finger reaches further than the little one.
    index_first = reach[tips[chosen[0]]] > reach[tips[(chosen[2] + 1) % len(tips)]]
    return valleys[chosen if index_first else chosen[::-1]]


def capture_hand(data: bytes) -> Capture:
    image, to_image, grey = _working_grey(data)
    mask, outline = _hand_mask(grey)
    first, middle, last = _valleys(mask, outline)
    across, base = first - last, (first + last) / 2
    places = np.argwhere(mask)[:, ::-1]
    down = perpendicular(across) * np.sign((places.mean(axis=0) - base) @ perpendicular(across))
    steps = PALM_SIDE / PALM.width
    frame = geometry.centred(base + down * (PALM_GAP + PALM_SIDE / 2), across * steps, down * steps, PALM.padded)
    regions = [cut(image, "palm", PALM, geometry.compose(to_image, frame))]

    beyond = np.zeros_like(mask)
    clear_of_valleys = min((middle - base) @ unit(down), 0) - 0.1 * np.linalg.norm(across)
    beyond[tuple(places[(places - base) @ unit(down) < clear_of_valleys].T[::-1])] = 1
    parts = sorted(cv2.findContours(beyond, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea)[-4:]
    if len(parts) < 4 or cv2.contourArea(parts[0]) < 0.03 * (across @ across):
        raise NoHand(NO_OUTLINE)
    for name, part in zip(FINGERS, sorted(parts, key=lambda part: -part[:, 0].mean(axis=0) @ across), strict=True):
        angle = np.radians(cv2.fitEllipse(part)[2])
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        axes *= np.where(np.array([axes[0] @ across, axes[1] @ down]) < 0, -1, 1)[:, None]
        levelled = part[:, 0] @ axes.T
        low, high = levelled.min(axis=0), levelled.max(axis=0)
        x_step, y_step = axes * ((high - low + 1) / (FINGER.width, FINGER.height))[:, None]
        frame = geometry.centred((low + high) / 2 @ axes, x_step, y_step, FINGER.padded)
        regions.append(cut(image, name, FINGER, geometry.compose(to_image, frame)))
    return Capture(regions)


def capture_finger(data: bytes) -> Capture:
    """FKNet's simple detector: the window along the finger that holds most edge pixels."""
    image, to_image, grey = _working_grey(data)
    mask = _otsu_mask(grey)
    moments = cv2.moments(mask)
    if not moments["m00"]:
        raise NoHand("No finger stands out from the background.")
    angle = np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
    depth = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    width = 2 * float(depth.max())
    edges = (cv2.Canny(cv2.GaussianBlur(grey, (3, 3), 0), 12, 36) > 0) & (depth > 0.12 * width)
    counts = cv2.blur(edges.astype(np.float32), (int(width) + 1,) * 2) * (depth > 0.35 * width)
    centre = geometry.apply(to_image, np.array(np.unravel_index(counts.argmax(), counts.shape)[::-1]))
    pose = Pose(centre, np.array([np.cos(angle), np.sin(angle)]), width * geometry.scale_of(to_image))
    return either_way(cut_knuckle(image, "knuckle", pose))
