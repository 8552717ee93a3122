"""Makes a seeded set of hard photos from whole-hand sets shot on a plain ground.

    python benchmarks/hard_set.py OUT DATASET...

OUT/tuning and OUT/held-out each get half of the identities. An identity is enrolled from its first photo, moved to a
new background; its probes are its other photos, each under one condition that the file name gives. The output is as
private as the input: keep it out of the repository.
"""

import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from platformdirs import user_cache_path

from handid.capture import geometry
from handid.capture.hand_model import FINGER_BASES
from handid.capture.landmarks import HandFinder, HandSearch
from handid.training.texture import arc, background, blur, smooth_noise

POSES = ["tilt", "cupped", "bent", "close", "far", "no-thumb", "no-tips"]
LIGHTS = ["side-light", "shadow", "glare", "cast", "low-light"]
OTHERS = ["skin-ground", "blur", "messenger", "pen"]
CONDITIONS = ["clutter", *POSES, *LIGHTS, *OTHERS, "mixed"]
SEED, PROBES_PER_IDENTITY = 2, 8
HEIGHT, WIDTH = 960, 1280


def cut_out(photo, points):
    """The opacity of the hand: what is redder than the ground and joined to the palm."""
    smooth = blur(photo.astype(np.float32), 1.5)
    red, blue = smooth[..., 0], smooth[..., 2]
    mask = ((red - blue > 0.07 * red + 6) & (red > 45)).astype(np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(points[[0, 1, *FINGER_BASES]].astype(np.int32)), 1)
    outline = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    filled = cv2.drawContours(np.zeros_like(mask), [outline], -1, 1, -1)
    return blur(cv2.erode(filled, np.ones((3, 3))).astype(np.float32), 1.2)


def hand_coordinates(rng, conditions):
    """For each output pixel, its place on the flat hand: x towards the thumb, y towards the wrist, in palm lengths."""
    length = rng.uniform(230, 330)
    turn = rng.uniform(0, 2 * np.pi)
    offset = rng.normal(0, 30, 2)
    if "close" in conditions:
        length = rng.uniform(480, 600)
    if "far" in conditions:
        length = rng.uniform(170, 200)  # a hand is about 1.5 palm lengths wide with its thumb
    if "no-thumb" in conditions:
        turn, offset = rng.normal(0, 0.1), np.array([WIDTH / 2 - rng.uniform(0.45, 0.55) * length, 0])
    if "no-tips" in conditions:
        turn, offset = rng.normal(0, 0.15), np.array([0, rng.uniform(0.3, 0.6) * length - HEIGHT / 2])
    y, x = np.indices((HEIGHT, WIDTH), np.float32)
    z = ((x - WIDTH / 2 - offset[0]) + 1j * (y - HEIGHT / 2 - offset[1])) / length * np.exp(-1j * turn)
    tilt = np.radians(rng.uniform(25, 40) if "tilt" in conditions else rng.uniform(0, 12))
    axis, distance = np.exp(1j * rng.uniform(0, 2 * np.pi)), 3.5
    z = z / axis
    depth = np.maximum(distance * np.cos(tilt) - z.real * np.sin(tilt), 0.3)
    z = (z.real + 1j * z.imag * np.cos(tilt)) * distance / depth * axis
    x, y = z.real, z.imag
    if "cupped" in conditions:
        x = x + rng.uniform(0.06, 0.12) * np.tanh((x - rng.uniform(-0.1, 0.2)) / 0.25)
        y = y + rng.uniform(0.03, 0.08) * np.tanh((y - rng.uniform(0.1, 0.3)) / 0.2)
        x, y = (part + 0.02 * smooth_noise(rng, x.shape, 0.45 * length) for part in (x, y))
    if "bent" in conditions:
        beyond = np.maximum(-y - 0.1, 0)
        x, y = x + rng.normal(0, 0.15) * beyond**2, y - rng.uniform(0.4, 1.0) * beyond**2 - 0.15 * beyond
    return x.astype(np.float32), y.astype(np.float32), length


def relight(rng, scene, x, y, opacity, length, conditions):
    angle = rng.uniform(0, 2 * np.pi)
    across = (x * np.cos(angle) + (y - 0.35) * np.sin(angle)).astype(np.float32)
    if "side-light" in conditions:
        # Grazing light also turns each crease into a bright and a dark edge.
        relief = np.log(blur(scene[..., 1], length / 200) + 5)
        slope = np.cos(angle) * cv2.Sobel(relief, -1, 1, 0) + np.sin(angle) * cv2.Sobel(relief, -1, 0, 1)
        scene = scene * ((0.65 + 0.42 * np.tanh(2.5 * across)) * (1 + slope.clip(-0.6, 0.6) * length / 900))[..., None]
    if "shadow" in conditions:
        edge = across + 0.08 * smooth_noise(rng, x.shape, length / 2) + rng.normal(0, 0.1)
        scene = scene * (1 - rng.uniform(0.45, 0.7) * blur((edge > 0).astype(np.float32), 2.0))[..., None]
    if "glare" in conditions:
        centre = rng.normal((0, 0.35), 0.15)
        spot = np.exp(-((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / rng.uniform(0.12, 0.25) ** 2)
        sparkle = 0.35 * np.maximum(smooth_noise(rng, x.shape, 4) + smooth_noise(rng, x.shape, length / 8) - 1, 0)
        scene = scene + (opacity * (130 * spot + 70 * sparkle))[..., None]
    if "cast" in conditions:
        gains = np.array([[1, 0.75, 0.4], [0.6, 0.85, 1.2], [0.7, 1, 0.7], [1, 0.65, 1]])[rng.integers(4)]
        scene = scene * gains
    if "low-light" in conditions:
        scene = scene * rng.uniform(0.15, 0.3) + rng.normal(0, 2.5, scene.shape)
    return scene


def photograph(rng, photo, hand, opacity, conditions):
    centre = hand.points[FINGER_BASES].mean(axis=0)
    down = hand.points[0] - centre
    frame = np.c_[geometry.perpendicular(-down) * hand.thumb_side, down, centre]
    if "pen" in conditions:
        photo = photo.copy()
        for _ in range(rng.integers(3, 8)):
            start = rng.normal((0, 0.35), 0.15)
            stroke = geometry.apply(frame, arc(start, start + rng.normal(0, 0.12, 2), rng.normal(0, 0.3)))
            cv2.polylines(photo, [stroke.astype(np.int32)], False, (40, 45, 120), int(hand.length / 110), cv2.LINE_AA)
    x, y, length = hand_coordinates(rng, conditions)
    source = geometry.apply(frame, np.dstack([x, y])).astype(np.float32)
    softened = blur(photo, 0.4 * hand.length / length)
    # Where the arm leaves the photo it goes on, in one flat colour so that it tells nothing about its owner.
    skin = cv2.remap(softened, source, None, cv2.INTER_LINEAR, borderValue=cv2.mean(photo, np.uint8(opacity > 0.9)))
    arm = cv2.remap(opacity, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) * (y > 0.3) * (y < 3)
    opacity = np.maximum(cv2.remap(opacity, source, None, cv2.INTER_LINEAR), arm * (abs(x) < 0.7))
    tone = np.median(skin[opacity > 0.9], axis=0) if "skin-ground" in conditions else None
    ground = background(rng, (HEIGHT, WIDTH), 120, tone)
    scene = relight(rng, ground + (skin - ground) * opacity[..., None], x, y, opacity, length, conditions)
    if "blur" in conditions:
        streak = np.zeros((31, 31), np.float32)
        reach = (geometry.unit(rng.normal(size=2)) * length * rng.uniform(0.005, 0.02)).astype(int)
        cv2.line(streak, 15 - reach, 15 + reach, 1)
        scene = blur(cv2.filter2D(scene, -1, streak / streak.sum()), length * rng.uniform(0.004, 0.009))
    pixels = (scene + 1.5 * rng.standard_normal(scene.shape, np.float32)).clip(0, 255).astype(np.uint8)
    if hand.thumb_side < 0:
        pixels = pixels[:, ::-1]
    quality = 88
    if "messenger" in conditions:
        pixels, quality = cv2.resize(pixels, (800, 600), interpolation=cv2.INTER_AREA), int(rng.integers(35, 60))
    return cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def make_identity(job):
    number, folder, out = job
    cv2.setNumThreads(1)
    finder = HandFinder(user_cache_path("handid"), "cpu")
    name = f"{folder.parent.name}-{folder.name}"
    rng = np.random.default_rng([SEED, zlib.crc32(name.encode())])
    # Both hands of a person fall in the same half.
    target = out / ("tuning", "held-out")[zlib.crc32(folder.name.split("-")[0].encode()) % 2] / name
    target.mkdir(parents=True, exist_ok=True)
    first, *rest = sorted(folder.iterdir())
    sources = []
    for path in [first, *([path for path in rest if path.name[:2] != first.name[:2]] or rest)]:
        photo = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        hand = HandSearch(finder, geometry.Pyramid(photo)).readings()[0]
        sources.append((photo, hand, cut_out(photo, hand.points)))
    (target / "s1_enrolled.jpg").write_bytes(photograph(rng, *sources[0], []))
    for probe in range(PROBES_PER_IDENTITY if rest else 0):
        condition = CONDITIONS[(number * PROBES_PER_IDENTITY + probe) % len(CONDITIONS)]
        conditions = [rng.choice(group) for group in (POSES, LIGHTS, OTHERS)] if condition == "mixed" else [condition]
        source = sources[1 + probe % (len(sources) - 1)]
        (target / f"s2_{condition}.jpg").write_bytes(photograph(rng, *source, conditions))


if __name__ == "__main__":
    out, *datasets = map(Path, sys.argv[1:])
    folders = [folder for dataset in datasets for folder in sorted(dataset.iterdir())]
    with ProcessPoolExecutor() as pool:
        list(pool.map(make_identity, [(number, folder, out) for number, folder in enumerate(folders)]))
