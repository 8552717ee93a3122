"""Measures how well knuckles and normals are found, against public labels.

    python benchmarks/finding_knuckles.py DATA [FINGERS]

DATA holds knuckle-boxes, backs-free and photometric-ball.npz. With FINGERS, the middle and index fingers of
backs-free are also written there, each at a random angle, as a data set of the kind `finger`.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from platformdirs import user_cache_path

from handid.capture import geometry, photometric
from handid.capture.hand_model import FINGERS
from handid.capture.landmarks import HandSearch
from handid.capture.sample import Sample
from handid.errors import ImageRefused
from handid.evaluation import contour
from handid.pipeline.recogniser import Recogniser

recogniser = Recogniser(user_cache_path("handid"))
rng = np.random.default_rng(0)


def single_finger(photo, joints):
    """A strip around one finger, loosely framed and turned, and the frame from it to the photo."""
    length = np.linalg.norm(joints[3] - joints[0])
    step = max(length / 400, 0.4)
    along = geometry.unit(joints[3] - joints[0]) * step
    size = (int(length * rng.uniform(0.95, 1.1) / step), int(length * rng.uniform(0.28, 0.36) / step))
    strip = geometry.centred(0.38 * joints[0] + 0.62 * joints[3], along, geometry.perpendicular(along), size)
    pixels = geometry.Pyramid(photo).cut(strip, size)
    angle, side = rng.uniform(0, 2 * np.pi), int(1.1 * size[0])
    axis = np.array([np.cos(angle), np.sin(angle)])
    turn = geometry.centred(np.array(size) / 2, axis, geometry.perpendicular(axis), (side, side))
    ground = np.median(photo[-20:].reshape(-1, 3), axis=0).tolist()
    turned = cv2.warpAffine(
        pixels, turn, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderValue=ground
    )
    return cv2.imencode(".png", turned[..., ::-1])[1].tobytes(), geometry.compose(strip, turn), side


def hand_in(path):
    photo = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    return photo, HandSearch(recogniser.finders.hands, geometry.Pyramid(photo)).readings()[0]


def centres(capture, *arguments):
    try:
        return [region.outline.mean(axis=0) for region in capture(*arguments).regions]
    except ImageRefused:
        return []


def ours(kind, data):
    return recogniser.examine(kind, Sample([data]), enrolling=False)[0]


def boxes(folder):
    hits = {"hand back": [], "single finger, segmenter": [], "single finger, edge count": []}
    for path in sorted(folder.glob("*.jpg")):
        labels = np.loadtxt(path.with_suffix(".txt"), ndmin=2)
        photo, hand = hand_in(path)
        found = [centres(ours, "hand_back", path.read_bytes()), [], []]
        for joints in FINGERS.values():
            data, frame, side = single_finger(photo, hand.points[joints])
            for into, seen in zip(
                found[1:], (centres(ours, "finger", data), centres(contour.capture_finger, data)), strict=True
            ):
                into += [geometry.apply(frame, centre * side) / photo.shape[1::-1] for centre in seen]
        for results, points in zip(hits.values(), found, strict=True):
            for box in labels[labels[:, 0] == 1, 1:]:
                results.append(any((np.abs(point - box[:2]) <= box[2:] / 2).all() for point in points))
    for name, results in hits.items():
        print(f"{name}: a centre in {np.mean(results):.1%} of {len(results)} labelled boxes")


def ball(path):
    data = np.load(path)
    images, mask = data["images"].astype(float), data["mask"] > 0
    normals = photometric.solve_normals(images[:, mask] / images.max(), data["lights"])
    error = np.degrees(np.arccos((normals * data["normals"][mask]).sum(axis=1).clip(-1, 1)))
    print(f"ball: normals are off by {error.mean():.2f}° on average")


def write_fingers(folder, out):
    for path in sorted(folder.glob("*/*.jpg")):
        photo, hand = hand_in(path)
        for name in ("index", "middle"):
            target = out / f"{path.parent.name}-{name}" / f"{path.stem}.png"
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(single_finger(photo, hand.points[FINGERS[name]])[0])


if __name__ == "__main__":
    data = Path(sys.argv[1])
    ball(data / "photometric-ball.npz")
    boxes(data / "knuckle-boxes")
    if len(sys.argv) > 2:
        write_fingers(data / "backs-free", Path(sys.argv[2]))
