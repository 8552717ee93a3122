"""Ranks stored templates against a probe: compare, try other readings, and look closer at near misses."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from handid.arrays import Array
from handid.capture.quality import refuse_a_back
from handid.capture.regions import Capture, Region, Shape
from handid.capture.skin import line_dominance
from handid.features.codes import CodeMap
from handid.features.encoder import Layer, encode
from handid.features.short_code import Query, short_code
from handid.lazy import LazyList
from handid.matching import calibration, flow
from handid.matching.calibration import Calibration, fuse
from handid.matching.elastic import Layout, ShiftedMap
from handid.matching.template import TemplateFormat, Templates
from handid.names import DEFAULT_FAR
from handid.timing import stage

USUAL_THRESHOLD = calibration.threshold(DEFAULT_FAR, 1)
SURE = 75.0  # a match this strong ends the search, unless the caller's threshold is higher
CLOSER_LOOKS = 3
RUNNER_UP = 20.0  # a weaker pair gets a closer look only if it is the best
DOUBT_BESIDE_SURE = 35.0  # once someone matches surely, only a pair this strong could be a second record of theirs


@dataclass(frozen=True)
class Part:
    """How one region of a kind is encoded and compared."""

    name: str
    shape: Shape
    layout: Layout
    layers: list[Layer]
    weight: float
    other_hand: float  # the evidence that a person's two hands share; a mirrored probe must show this much more
    line_toll: float  # evidence taken off for each unit of line dominance, since strangers' deep lines are alike

    @property
    def leads(self) -> bool:
        """Whether the region can identify someone alone."""
        return self.weight == 1


class EncodedRegion:
    def __init__(self, part: Part, lines: Array, valid: Array, mirrored: bool) -> None:
        self.part, self.lines, self.valid, self.mirrored = part, lines, valid, mirrored
        self.codes: CodeMap = encode(part.layers, lines, valid, part.shape.margin)
        self.shifted = ShiftedMap(self.codes, part.layout)
        self.toll = part.line_toll and part.line_toll * line_dominance(lines[part.shape.core], valid[part.shape.core])

    @classmethod
    def of(cls, part: Part, region: Region) -> "EncodedRegion":
        return cls(part, region.skin.lines, region.skin.valid, region.mirrored)

    def warped_onto(self, words: Array, valid: Array) -> tuple[Array, Array]:
        """The region's lines and their validity, warped to fit one stored map."""
        x, y = cv2.split(flow.source_places(self.shifted.align(words, valid), self.part.shape))
        return cv2.remap(self.lines, x, y, cv2.INTER_CUBIC), cv2.remap(self.valid, x, y, cv2.INTER_NEAREST)

    def refitted(self, words: Array, valid: Array) -> "EncodedRegion":
        return EncodedRegion(self.part, *self.warped_onto(words, valid), self.mirrored)


Encoded = Sequence[EncodedRegion]
# Given a way to get the probe's short codes: whole-number keys of the samples worth comparing, and their templates.
Candidates = Callable[[Callable[[], Query]], tuple[Array, Templates]]


def _encoded_region(parts: Sequence[Part], regions: Sequence[Region], number: int) -> EncodedRegion:
    return EncodedRegion.of(parts[number], regions[number])


class Probe:
    """A capture's readings, each encoded when it is first needed."""

    def __init__(self, parts: Sequence[Part], capture: Capture) -> None:
        self.capture = capture
        self.first = LazyList(partial(_encoded_region, parts, capture.regions, number) for number in range(len(parts)))
        self._others: dict[int, Encoded] = {}

    def readings(self) -> Iterator[tuple[Encoded, float]]:
        """Each reading with its handicap. Together the later ones add at most half to a stranger's chance."""
        yield self.first, 0.0
        for number, alternative in enumerate(self.capture.alternatives):
            if number not in self._others:
                self._others[number] = self._encoded(alternative())
            yield self._others[number], 10 * math.log10(2 * len(self.capture.alternatives))

    def _encoded(self, regions: list[Region]) -> Encoded:
        return [
            known if region is original else EncodedRegion.of(known.part, region)
            for region, original, known in zip(regions, self.capture.regions, self.first, strict=True)
        ]


@dataclass
class Comparison:
    """One stored sample against the reading of the probe that suits it best."""

    key: int
    score: float
    evidence: Array  # of each region
    reading: Encoded
    handicap: float
    templates: Templates
    row: int


class Matcher:
    def __init__(self, model_version: str, parts: Sequence[Part], calibration: Calibration) -> None:
        self.model_version, self.parts, self.calibration = model_version, parts, calibration
        self.format = TemplateFormat(model_version, [part.layout for part in parts])
        self._weights = np.array([part.weight for part in parts])

    def probe(self, capture: Capture) -> Probe:
        return Probe(self.parts, capture)

    def template(self, probe: Probe) -> bytes:
        return self.format.write([region.codes for region in probe.first], probe.first[0].mirrored)

    def index_code(self, probe: Probe) -> bytes:
        return short_code(probe.first[0].lines, self.parts[0].shape)

    def evidence(self, reading: Encoded, templates: Templates) -> Array:
        """Stored samples × regions."""
        return self._enough_evidence(reading, templates, math.inf)

    def _enough_evidence(self, reading: Encoded, templates: Templates, sure: float) -> Array:
        """Once a leading region makes someone sure, the rest are not even encoded: they could only add to it."""
        evidence = np.full((len(templates), len(self.parts)), -np.inf)
        for number, part in enumerate(self.parts):
            if number and self.parts[number - 1].leads and (self._scores(evidence, 0) >= sure).any():
                break
            region = reading[number]
            tolls = region.toll + part.other_hand * (templates.mirrored != region.mirrored)
            evidence[:, number] = region.shifted.compare(*templates.regions[number]) - tolls
        return evidence

    def fused(self, evidence: Array) -> Array:
        return fuse((evidence - self.calibration.centres) / self.calibration.spreads, self._weights)

    @stage("compare")
    def rank(
        self, probe: Probe, candidates: Candidates, threshold: float = USUAL_THRESHOLD, *, every_region: bool = False
    ) -> list[Comparison]:
        """Every candidate, best first. Raises WrongSide if none reaches the threshold and the probe is like a back."""
        sure, best = max(SURE, threshold), dict[int, Comparison]()
        for reading, handicap in probe.readings():
            keys, templates = candidates(partial(self._query, reading))
            if not len(keys):
                break
            evidence = self._enough_evidence(reading, templates, math.inf if every_region else sure + handicap)
            scores = self._scores(evidence, handicap)
            for row, (key, score) in enumerate(zip(keys.tolist(), scores.tolist(), strict=True)):
                if key not in best or score > best[key].score:
                    best[key] = Comparison(key, score, evidence[row], reading, handicap, templates, row)
            if scores.max() >= sure:
                break
        ranked = sorted(best.values(), key=lambda comparison: -comparison.score)
        for comparison in [comparison for comparison in ranked if comparison.score < sure][:CLOSER_LOOKS]:
            settled = any(other.score >= sure for other in ranked[:CLOSER_LOOKS])
            if comparison is ranked[0] or comparison.score >= (DOUBT_BESIDE_SURE if settled else RUNNER_UP):
                self.look_closer(comparison, sure)
        ranked.sort(key=lambda comparison: -comparison.score)
        if not ranked or ranked[0].score < threshold:
            refuse_a_back(probe.capture)
        return ranked

    def look_closer(self, comparison: Comparison, sure: float = SURE) -> None:
        """If the pair is a near miss, warp the probe onto the stored sample and keep what that gains beyond chance."""
        if self.fused(comparison.evidence[None])[0] < self.calibration.near_miss:
            return
        before = comparison.evidence
        for evidence in self.refits(comparison):
            comparison.evidence = np.maximum(comparison.evidence, evidence - self.calibration.look_tolls)
            comparison.score = float(self._scores(comparison.evidence[None], comparison.handicap)[0])
            if comparison.score >= sure or (comparison.evidence == before).all():
                break

    def refits(self, comparison: Comparison) -> Iterator[Array]:
        """The pair's evidence after one round of warping, and then after another."""
        stored, reading = comparison.templates[comparison.row : comparison.row + 1], comparison.reading
        for _ in range(2):
            reading = [
                region.refitted(words[0], valid[0]) if region.part.leads else region
                for region, (words, valid) in zip(reading, stored.regions, strict=True)
            ]
            yield self.evidence(reading, stored)[0]

    def _scores(self, evidence: Array, handicap: float) -> Array:
        return np.maximum(self.calibration.score(self.fused(evidence)) - handicap, 0)

    def _query(self, reading: Encoded) -> Query:
        return Query.of(reading[0].lines, self.parts[0].shape, self.parts[0].layout.reach)


def everyone(templates: Templates) -> Candidates:
    """All of the templates, keyed by their row."""
    return lambda query: (np.arange(len(templates)), templates)
