"""Whether scores keep their promise where calibration never looked.

    python benchmarks/left_out.py DATA

Each line gives the measured false match rate over the promised one at scores 20, 30 and 40, and the false matches
behind it. Under 1 is safe.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from serving import one_shot

from handid.capture.crops import crop_region
from handid.capture.regions import OVERSAMPLING, Capture
from handid.evaluation.mean_maps import mean_maps
from handid.evaluation.methods.handid import Handid
from handid.evaluation.options import Options
from handid.evaluation.runner import Runner
from handid.matching.matcher import everyone
from handid.parallel import on_all_cores
from handid.pipeline.recogniser import Recogniser
from handid.pipeline.statistics import shipped_statistics
from handid.training.calibrate import calibration_of

DATA = Path(sys.argv[1])
recogniser = Recogniser(user_cache_path("handid"))


def captured(name, kind):
    """The one-shot protocol's enrolled samples and probes, as (identity, capture)."""
    dataset, split = one_shot(DATA / name, kind)
    runner = Runner(Handid(recogniser, Options(kind=kind)), dataset, lambda share: None)
    return [
        [(entry.identity, capture) for entry, capture in runner.each(side, False, lambda capture: capture).items()]
        for side in (split.enrolled, split.probes)
    ]


def scored(matcher, enrolled, probes, change=lambda capture: capture):
    templates = matcher.format.read([matcher.template(matcher.probe(change(one))) for _, one in enrolled])

    def row(probe):
        ranked = matcher.rank(matcher.probe(change(probe[1])), everyone(templates), threshold=0, every_region=True)
        return [comparison.score for comparison in sorted(ranked, key=lambda comparison: comparison.key)]

    return np.array(list(on_all_cores(row, probes)))


def same(probes, enrolled, part=lambda identity: identity):
    return np.array([part(one) for one, _ in probes])[:, None] == [part(one) for one, _ in enrolled]


def report(title, strangers):
    counts = {score: int((strangers >= score).sum()) for score in (20, 30, 40)}
    cells = (f"{count / len(strangers) * 10 ** (score / 10):.2f} ({count})" for score, count in counts.items())
    print(f"| {title} | {len(strangers):,} | {' | '.join(cells)} |", flush=True)


def check(title, matcher, sides, **options):
    scores = scored(matcher, *sides, **options)
    report(title, scores[~same(sides[1], sides[0])])
    return scores


def half_hidden(capture):
    """Only the upper half of the palm, where hands are most alike."""
    palm, *fingers = capture.regions
    mask = palm.mask * (np.arange(len(palm.mask))[:, None] < len(palm.mask) // 2)
    return Capture([replace(palm, mask=mask), *fingers])


def as_a_crop(number):
    def crop(capture):
        region = capture.regions[number]
        rows, columns = (slice(OVERSAMPLING * side.start, OVERSAMPLING * side.stop) for side in region.shape.core)
        return Capture([crop_region(region.pixels[rows, columns], "crop", region.shape)])

    return crop


def from_one_camera(sides):
    """A matcher for `hand` whose mean map and calibration have seen only this set."""
    captures, statistics = sides[0] + sides[1], shipped_statistics("hand")
    means = mean_maps(recogniser.matchers["hand"], [capture for _, capture in captures])
    statistics = replace(statistics, arrays=statistics.arrays | means)
    calibration = calibration_of(recogniser.matcher_for(statistics), "hand", [captures])
    return recogniser.matcher_for(replace(statistics, calibration=calibration))


hands = {name: captured(name, "hand") for name in ("hands-free", "hands-pegged")}
print("| Case | Strangers' pairs | At 20 | At 30 | At 40 |\n| --- | --- | --- | --- | --- |")
for (name, sides), (other, others) in zip(hands.items(), reversed(hands.items()), strict=True):
    check(f"`{name}`, with mean map and calibration from `{other}`", from_one_camera(others), sides)

shipped = recogniser.matchers["hand"]
for name, sides in hands.items():
    check(f"`{name}` with half of each palm hidden", shipped, sides, change=half_hidden)

enrolled, probes = hands["hands-free"]
other_hand = same(probes, enrolled, lambda identity: identity.partition("-")[0]) & ~same(probes, enrolled)
report("A person's other hand in `hands-free`", scored(shipped, enrolled, probes)[other_hand])

# Each subject holds all of their probes, and /verify asks for that much more.
enrolled, probes = hands["hands-pegged"]
scores, owners = scored(shipped, probes, enrolled), same(probes, enrolled).T
best = np.array([scores[:, own].max(axis=1) - 10 * np.log10(own.sum()) for own in owners if own.any()])
report(
    "`hands-pegged` with every subject holding 2 to 7 samples",
    best[~np.eye(len(owners), dtype=bool)[owners.any(axis=1)]],
)

for name, sides in hands.items():
    check(f"`palm`, on crops from `{name}`", recogniser.matchers["palm"], sides, change=as_a_crop(0))
check(
    "`knuckle`, on crops from `backs-free`",
    recogniser.matchers["knuckle"],
    captured("backs-free", "hand_back"),
    change=as_a_crop(1),
)
