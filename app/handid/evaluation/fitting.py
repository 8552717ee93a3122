"""Fits calibration, whitening and mean maps to labelled images. Needs no torch."""

from dataclasses import replace

import numpy as np

from handid.arrays import Array
from handid.capture.regions import Capture
from handid.errors import InvalidRequest
from handid.evaluation.datasets import Dataset
from handid.evaluation.mean_maps import mean_maps
from handid.evaluation.methods.handid import Handid
from handid.evaluation.options import Options
from handid.evaluation.runner import Runner
from handid.features.codes import STEP
from handid.features.networks import steps_with_skin, whitening
from handid.matching.calibration import Calibration, fit_tail
from handid.matching.matcher import Comparison, Matcher
from handid.names import Kind
from handid.parallel import on_all_cores
from handid.pipeline.recogniser import Recogniser
from handid.pipeline.statistics import Statistics, shipped_statistics

LEAST_IDENTITIES = 30
MOST_IDENTITIES, PROBES_EACH = 400, 2
NEAR_MISS_SHARES = {1: 0.2, 2: 0.03}  # of strangers' pairs get a closer look, by the networks that it must run
# By whether fingers support the palm: the quantile of strangers' gains that a closer look pays as its toll, and most
# points for each deviation in the far tail. A high toll keeps pairs that get no look, as beside a sure match, from
# scoring too low; the margin for other cameras must then lie in the tail.
CAUTION = {True: (0.95, 7.5), False: (0.7, 12.0)}
MOST_LOOKS = 400  # closer looks at strangers in each set, besides as many at the very highest
SAME_HAND = 14  # deviations; no stranger gets there, so such a pair is one hand under two names

Captures = list[tuple[str, Capture]]


def captures_of(recogniser: Recogniser, kind: Kind, dataset: Dataset) -> Captures:
    """A few samples of each identity, spread over its capture sessions."""
    by_identity: dict[str, list[int]] = {}
    for number, entry in enumerate(dataset.entries):
        by_identity.setdefault(entry.identity, []).append(number)
    each = max(1 + PROBES_EACH, 100 // len(by_identity))
    chosen = [
        dataset.entries[numbers[place]]
        for numbers in list(by_identity.values())[:MOST_IDENTITIES]
        for place in np.unique(np.linspace(0, len(numbers) - 1, each).astype(int))
    ]
    runner = Runner(Handid(recogniser, Options(kind=kind)), dataset, lambda share: None)
    found = runner.each(chosen, False, lambda capture: replace(capture, regions=list(capture.regions), alternatives=[]))
    return [(entry.identity, capture) for entry, capture in found.items() if not capture.like_a_back]


def calibrate(matcher: Matcher, sets: list[Captures]) -> Calibration:
    """Strangers are scored as /verify would score them, closer looks included."""
    strangers = [_Strangers(matcher, captures) for captures in sets]
    centres = np.max([np.median(one.evidence, axis=0) for one in strangers], axis=0)
    spreads = np.mean([np.subtract(*np.quantile(one.evidence, [0.84, 0.5], axis=0)) for one in strangers], axis=0)
    # How alike strangers' fingers are differs much between cameras, so a supporting region counts only past that.
    centres += spreads * [not part.leads for part in matcher.parts]
    draft = Calibration(centres.round(3).tolist(), spreads.clip(0.3).round(3).tolist(), -np.inf, [], [0], [0], 1)
    matcher = Matcher(matcher.model_version, matcher.parts, draft)
    share = NEAR_MISS_SHARES[len(matcher.parts[0].layers)]
    near_miss = float(np.mean([np.quantile(matcher.fused(one.evidence), 1 - share) for one in strangers]))
    gains = [one.look_closer(matcher, near_miss) for one in strangers]
    toll_quantile, steepest = CAUTION[not all(part.leads for part in matcher.parts)]
    tolls = np.quantile(np.concatenate(gains), toll_quantile, axis=0).clip(0).round(3)
    fused, scores, slope = fit_tail(
        [matcher.fused(one.evidence + np.maximum(one.gains - tolls, 0)) for one in strangers], steepest
    )
    return replace(
        draft, near_miss=round(near_miss, 3), look_tolls=tolls.tolist(), fused=fused, scores=scores, slope=slope
    )


class _Strangers:
    """The pairs of different identities in one set, with hands of the same side, since those are the most alike."""

    def __init__(self, matcher: Matcher, captures: Captures) -> None:
        enrolled = dict(reversed(captures))
        self.probes = [
            (identity, capture) for identity, capture in captures if capture is not enrolled[identity]
        ] or captures
        templates = on_all_cores(lambda one: matcher.template(matcher.probe(one)), enrolled.values())
        self.templates = matcher.format.read(list(templates))
        rows = on_all_cores(lambda probe: matcher.evidence(matcher.probe(probe[1]).first, self.templates), self.probes)
        evidence = np.array(list(rows))
        different = np.array([identity for identity, _ in self.probes])[:, None] != list(enrolled)
        same_side = (
            np.array([capture.regions[0].mirrored for _, capture in self.probes])[:, None] == self.templates.mirrored
        )
        lead = evidence[..., 0] - np.median(evidence[..., 0])
        self.pairs = np.argwhere(different & same_side & (lead < SAME_HAND * np.quantile(lead, 0.84)))
        self.evidence = evidence[*self.pairs.T]

    def look_closer(self, matcher: Matcher, near_miss: float) -> Array:
        """Set `gains`, and give those that were measured.

        The highest pairs are all looked at. Other near misses borrow the gain of a sampled pair of like rank.
        """
        fused = matcher.fused(self.evidence)
        near = np.argsort(-fused)[: max(np.count_nonzero(fused >= near_miss), 1)]
        looks = min(MOST_LOOKS, len(near))
        looked = np.unique(np.r_[np.arange(looks), np.geomspace(looks, len(near), looks).round() - 1].astype(int))

        def gain(pair: int) -> Array:
            row, column = self.pairs[pair]
            comparison = Comparison(
                0, 0, self.evidence[pair], matcher.probe(self.probes[row][1]).first, 0, self.templates, column
            )
            return np.max(list(matcher.refits(comparison)), axis=0) - self.evidence[pair]  # type: ignore[no-any-return]

        measured = np.array(list(on_all_cores(gain, near[looked])))
        self.gains = np.zeros_like(self.evidence)
        lenders = np.searchsorted(looked, np.arange(len(near))) + np.random.default_rng(0).integers(-50, 50, len(near))
        self.gains[near] = measured[lenders.clip(0, len(looked) - 1)]
        self.gains[near[looked]] = measured
        return measured


def fit_to_camera(recogniser: Recogniser, kind: Kind, dataset: Dataset) -> Statistics:
    """A third of the identities give whitening and mean maps. The rest, whom those do not flatter, calibrate."""
    captures = captures_of(recogniser, kind, dataset)
    identities = sorted({identity for identity, _ in captures})
    if len(identities) < LEAST_IDENTITIES:
        raise InvalidRequest(
            f"Fitting needs usable images of {LEAST_IDENTITIES} or more hands; there are {len(identities)}."
        )
    describing = set(identities[::3])
    statistics = shipped_statistics(kind)
    examples = [capture for identity, capture in captures if identity in describing]
    statistics = replace(statistics, arrays=_whitenings(recogniser.matcher_for(statistics), examples))
    statistics = replace(statistics, arrays=statistics.arrays | mean_maps(recogniser.matcher_for(statistics), examples))
    others = [(identity, capture) for identity, capture in captures if identity not in describing]
    calibration = calibrate(recogniser.matcher_for(statistics), [others])
    # A small set sees little of the tail, so it may make the shipped extrapolation more careful but never less.
    return replace(
        statistics, calibration=replace(calibration, slope=min(calibration.slope, statistics.calibration.slope))
    )


def _whitenings(matcher: Matcher, captures: list[Capture]) -> dict[str, Array]:
    whitenings = {}
    for layer in matcher.parts[0].layers:
        vectors = []
        for capture in captures[:: len(captures) // 150 + 1]:
            skin = capture.regions[0].skin
            window = steps_with_skin(skin.valid)
            vectors.append(
                layer.raw(skin.lines, window)[skin.valid[STEP - 1 :: STEP, STEP - 1 :: STEP][window] > 0][::3]
            )
        whitenings[layer.network.name] = whitening(np.concatenate(vectors), layer.network.channels)
    return whitenings
