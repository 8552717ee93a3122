import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest
import samples
from PIL import Image

from handid import errors
from handid.capture import photometric
from handid.capture.sample import Sample
from handid.matching.matcher import everyone
from handid.names import KINDS, is_3d
from handid.pipeline.recogniser import Recogniser
from handid.settings import load_settings
from handid.training import fingers, hands, surfaces


def score(recogniser, kind, enrolled, probe):
    matcher = recogniser.matchers[kind]
    stored, shown = (
        matcher.probe(recogniser.accept(kind, one if isinstance(one, Sample) else Sample([one]), enrolling=first)[0])
        for one, first in ((enrolled, True), (probe, False))
    )
    return matcher.rank(shown, everyone(matcher.format.read([matcher.template(stored)])))[0].score


def stack(kind, identity, shot):
    return Sample(surfaces.lit_stack(surfaces.height_map(kind, identity, shot), shot), surfaces.LIGHTS)


def knuckle(identity, shot=0):
    return samples.png(150 + 20 * np.diff(surfaces.height_map("knuckle_3d", identity, shot), axis=1)[20:120])


def finger(identity, shot=0):
    drawn = fingers.draw(np.random.default_rng(identity), 480).pixels
    return samples.png(
        cv2.warpAffine(drawn, cv2.getRotationMatrix2D((240, 240), 130 * shot, 1), (480, 480), borderMode=1)
    )


MAKERS = {
    "hand": samples.hand,
    "palm": samples.palm,
    "hand_back": lambda identity, shot: samples.hand(identity, shot, back=True),
    "knuckle": knuckle,
    "finger": finger,
    **{kind: lambda identity, shot, kind=kind: stack(kind, identity, shot) for kind in surfaces.SHAPES},
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_tells_its_owner_from_a_stranger(recogniser, kind):
    make = MAKERS[kind]
    assert score(recogniser, kind, make(3, 0), make(3, 1)) > 60
    assert score(recogniser, kind, make(3, 0), make(4, 1)) < 35


CHANGES = {
    "mirrored": lambda photo: photo[:, ::-1],
    "turned": np.rot90,
    "grey": lambda photo: photo[..., 0],
    "far": lambda photo: cv2.copyMakeBorder(photo, 900, 200, 300, 1200, cv2.BORDER_CONSTANT, value=(70, 90, 110)),
    "dim": lambda photo: photo * 0.3,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_hand_is_recognised(recogniser, change):
    assert score(recogniser, "hand", samples.hand(1), samples.png(CHANGES[change](hands.photograph(1, 1)))) > 60


@pytest.mark.parametrize("way", [np.s_[::-1, ::-1], np.s_[:, ::-1], np.s_[::-1]])
def test_a_knuckle_matches_whichever_way_it_points(recogniser, way):
    assert score(recogniser, "knuckle", knuckle(1), samples.png(samples.pixels(knuckle(1, 1))[way])) > 60


def test_a_closer_look_recovers_a_warped_palm(recogniser):
    matcher, warp = recogniser.matchers["palm"], cv2.getRotationMatrix2D((64, 64), 12, 1.1)
    warped = samples.png(cv2.warpAffine(samples.pixels(samples.palm(1)), warp, (128, 128)))
    stored, shown = (
        matcher.probe(recogniser.accept("palm", Sample([one]), enrolling=False)[0]) for one in (samples.palm(1), warped)
    )
    templates = matcher.format.read([matcher.template(stored)])
    closer = matcher.rank(shown, everyone(templates), threshold=1000)[0].evidence
    assert closer[0] > matcher.evidence(shown.first, templates)[0, 0] + 3


@pytest.mark.parametrize(
    ("kind", "image", "refusal"),
    [
        ("hand", lambda: samples.png(np.full((480, 640, 3), 128)), errors.NoHand),
        (
            "hand",
            lambda: samples.png(np.hstack([hands.photograph(one, 0, size=(720, 720)) for one in (1, 2)])),
            errors.MultipleHands,
        ),
        ("hand", lambda: samples.hand(3, back=True), errors.WrongSide),
        ("hand_back", lambda: samples.hand(1), errors.WrongSide),
    ],
)
def test_refusals(recogniser, kind, image, refusal):
    with pytest.raises(refusal):
        recogniser.accept(kind, Sample([image()]), enrolling=True)


def test_a_probe_that_is_like_a_back_is_refused_only_if_it_matches_nobody(recogniser):
    with pytest.raises(errors.WrongSide):
        score(recogniser, "hand", samples.hand(3), samples.hand(3, back=True))
    matcher, (capture, _) = (
        recogniser.matchers["hand"],
        recogniser.accept("hand", Sample([samples.hand(3)]), enrolling=True),
    )
    probe = matcher.probe(replace(capture, palm_odds=-1))
    assert matcher.rank(probe, everyone(matcher.format.read([matcher.template(probe)])))[0].score > 100
    with pytest.raises(errors.WrongSide):
        matcher.rank(probe, everyone(matcher.format.read([])))


@pytest.mark.parametrize(
    ("advice", "spoil"),
    [
        ("blurred", lambda image: cv2.GaussianBlur(image, (0, 0), 2.5)),
        ("too_dark", lambda image: image * 0.12),
        ("overexposed", lambda image: image * 1.76),
        ("too_far", lambda image: cv2.resize(image, (44, 44), interpolation=cv2.INTER_AREA)),
    ],
)
def test_advice(recogniser, advice, spoil):
    _, good = recogniser.examine("palm", Sample([samples.palm(1)]), enrolling=True)
    _, poor = recogniser.examine("palm", Sample([samples.png(spoil(samples.pixels(samples.palm(1))))]), enrolling=True)
    assert advice in poor.advice
    assert not good.advice
    assert poor.value < good.value


def not_skin(seed):
    rng, (y, x) = np.random.default_rng(seed), np.indices((160, 200))
    patterns = {
        "black": 0 * x,
        "white": 0 * x + 255,
        "flat": 0 * x + 128,
        "noise": rng.uniform(0, 255, x.shape),
        "ramp": x + 20,
        "vignette": 220 - np.hypot(x - 100, y - 80),
        "stripes": 128 + 40 * np.sin(x / 2.2),
        "checks": (x // 12 + y // 12) % 2 * 90 + 80,
        "rings": 128 + 60 * np.sin(np.hypot(x - 100, y - 80) / 3),
        "edge": (x + y > 170) * 100 + 60,
        "print": cv2.putText(
            cv2.putText(np.full(x.shape, 230, np.uint8), "EXIT 12", (5, 60), 0, 1.5, 30, 3),
            "door B",
            (5, 130),
            0,
            1.5,
            30,
            3,
        ),
    }
    return {name: samples.png(pattern + rng.normal(0, 1, x.shape)) for name, pattern in patterns.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_things_that_are_not_skin_never_match(recogniser, kind):
    matches = []
    for (name, first), second in zip(not_skin(1).items(), not_skin(2).values(), strict=True):
        try:
            pair = (Sample([one], surface="depth" if is_3d(kind) else None) for one in (first, second))
            matches += [name] * (score(recogniser, kind, *pair) >= 40)
        except errors.ImageRefused:
            continue
    assert not matches


@pytest.mark.parametrize(("kind", "size"), list(itertools.product(KINDS, [(1, 1), (2, 900), (900, 3)])))
def test_odd_sizes_are_refused_cleanly(recogniser, kind, size):
    image = samples.png(np.random.default_rng(0).uniform(0, 255, size))
    with pytest.raises((errors.ImageRefused, errors.InvalidRequest)):
        recogniser.accept(kind, Sample([image], surface="depth" if is_3d(kind) else None), enrolling=True)


def test_photometric_stereo_copes_with_shadows_and_highlights():
    normals, lights = photometric.normals_of(surfaces.height_map("knuckle_3d", 1, 0)), np.array(surfaces.LIGHTS)
    images = 0.6 * photometric.render(normals, lights).transpose(2, 0, 1)
    images[0, :50], images[3, 90:] = 0, 1
    found = photometric.solve_normals(images, lights / np.linalg.norm(lights, axis=1, keepdims=True))
    assert np.degrees(np.arccos((found * normals).sum(axis=2).clip(-1, 1))).mean() < 1


def test_integration_gives_the_height_back():
    height = surfaces.height_map("palm_3d", 1, 0)
    assert np.std(photometric.integrate(photometric.normals_of(height)) - height) < 0.1


@pytest.mark.parametrize("form", ["normals", "far is bright", "near is bright"])
def test_a_map_of_a_surface_matches_its_stack(recogniser, form):
    height = surfaces.height_map("knuckle_3d", 1, 1)
    if form == "normals":
        probe = Sample([samples.png(127.5 * (photometric.normals_of(height) + 1))], surface="normals")
    else:
        levels = 30_000 + height * (-500 if form == "far is bright" else 500)
        probe = Sample([samples.saved(Image.fromarray(levels.astype(np.uint16)), "PNG")], surface="depth")
    assert score(recogniser, "knuckle_3d", stack("knuckle_3d", 1, 0), probe) > 60


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (lambda good: Sample(good.images[:6], good.lights), "6 images and 7 lights"),
        (lambda good: Sample([*good.images[:6], samples.palm(1)], good.lights), "same size"),
        (lambda good: Sample(good.images[:3], [[0, 0, 1], [1, 0, 1], [-1, 0, 1]]), "coplanar"),
        (lambda good: Sample(good.images), "either"),
        (lambda good: Sample([samples.palm(1)], surface="normals"), "not a normal map"),
    ],
)
def test_bad_stacks_name_their_fault(recogniser, sample, cause):
    with pytest.raises(errors.InvalidRequest, match=cause):
        recogniser.accept("palm_3d", sample(stack("palm_3d", 1, 0)), enrolling=True)


def test_cuda_is_refused_where_it_would_be_the_cpu(recogniser):
    if recogniser.device == "cuda":
        pytest.skip("this machine has CUDA")
    with pytest.raises(errors.SetupError, match="would run on the CPU"):
        Recogniser(load_settings().model_dir, "cuda")


def test_a_sure_match_leaves_regions_unread_unless_all_are_asked_for(recogniser):
    matcher = recogniser.matchers["hand_back"]
    probe = matcher.probe(recogniser.accept("hand_back", Sample([samples.hand(3, back=True)]), enrolling=True)[0])
    itself = everyone(matcher.format.read([matcher.template(probe)]))
    quick, whole = (matcher.rank(probe, itself, every_region=every)[0] for every in (False, True))
    assert np.isinf(quick.evidence[1:]).all()
    assert np.isfinite(whole.evidence).all()
    assert whole.score > quick.score > 75
