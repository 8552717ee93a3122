"""Ranks stored templates against a probe: compare, try other readings, and look closer at near misses."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from handid.arrays import Array
from handid.capture.regions import Capture, Region, Shape
from handid.features.codes import STEP, CodeMap
from handid.features.encoder import Layer, encode
from handid.features.short_code import QUERY_STEP, short_codes
from handid.matching import flow
from handid.matching.calibration import Calibration, fuse
from handid.matching.elastic import Layout, ShiftedMap
from handid.matching.template import TemplateFormat, Templates
from handid.timing import stage

SURE = 75.0  # a match this strong ends the search, unless the caller's threshold is higher
CLOSER_LOOKS = 3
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

    @property
    def leads(self) -> bool:
        """Whether the region can identify someone alone."""
        return self.weight == 1

    @property
    def query_reach(self) -> tuple[int, int]:
        """The query steps that cover about half of the kernel's reach; few true matches lie further out."""
        down, across = (max(STEP * steps // QUERY_STEP // 2, 1) for steps in self.layout.reach)
        return down, across


class EncodedRegion:
    def __init__(self, part: Part, lines: Array, valid: Array, mirrored: bool) -> None:
        self.part, self.lines, self.valid, self.mirrored = part, lines, valid, mirrored
        self.codes: CodeMap = encode(part.layers, lines, valid, part.shape.margin)
        self.shifted = ShiftedMap(self.codes, part.layout)

    @classmethod
    def of(cls, part: Part, region: Region) -> "EncodedRegion":
        return cls(part, region.skin.lines, region.skin.valid, region.mirrored)

    def refitted(self, words: Array, valid: Array) -> "EncodedRegion":
        """The region warped onto one stored map and encoded again."""
        places = flow.source_places(self.shifted.align(words, valid), self.part.shape)
        lines = cv2.remap(self.lines, places[..., 0], places[..., 1], cv2.INTER_CUBIC)
        return EncodedRegion(
            self.part, lines, cv2.remap(self.valid, places[..., 0], places[..., 1], cv2.INTER_NEAREST), self.mirrored
        )


Encoded = list[EncodedRegion]
# Given a way to get the probe's short codes: whole-number keys of the samples worth comparing, and their templates.
Candidates = Callable[[Callable[[], Array]], tuple[Array, Templates]]


class Probe:
    """A capture's readings, each encoded when it is first needed."""

    def __init__(self, parts: Sequence[Part], capture: Capture) -> None:
        self._parts, self.capture = parts, capture
        self.first = [EncodedRegion.of(part, region) for part, region in zip(parts, capture.regions, strict=True)]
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
        return short_codes(probe.first[0].lines, self.parts[0].shape).tobytes()

    def evidence(self, reading: Encoded, templates: Templates) -> Array:
        columns = [
            region.shifted.compare(*stored) - region.part.other_hand * (templates.mirrored != region.mirrored)
            for region, stored in zip(reading, templates.regions, strict=True)
        ]
        return np.stack(columns, axis=1)

    def fused(self, evidence: Array) -> Array:
        return fuse((evidence - self.calibration.centres) / self.calibration.spreads, self._weights)

    @stage("compare")
    def rank(self, probe: Probe, candidates: Candidates, threshold: float = 0) -> list[Comparison]:
        """Every candidate, best first."""
        sure, best = max(SURE, threshold), dict[int, Comparison]()
        for reading, handicap in probe.readings():
            keys, templates = candidates(lambda reading=reading: self._queries(reading))  # type: ignore[misc]
            if not len(keys):
                break
            evidence = self.evidence(reading, templates)
            scores = self._scores(evidence, handicap)
            for row, (key, score) in enumerate(zip(keys.tolist(), scores.tolist(), strict=True)):
                if key not in best or score > best[key].score:
                    best[key] = Comparison(key, score, evidence[row], reading, handicap, templates, row)
            if scores.max() >= sure:
                break
        ranked = sorted(best.values(), key=lambda comparison: -comparison.score)
        for comparison in [comparison for comparison in ranked if comparison.score < sure][:CLOSER_LOOKS]:
            if comparison.score >= DOUBT_BESIDE_SURE or all(other.score < sure for other in ranked[:CLOSER_LOOKS]):
                self.look_closer(comparison, sure)
        return sorted(ranked, key=lambda comparison: -comparison.score)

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

    def _queries(self, reading: Encoded) -> Array:
        return short_codes(reading[0].lines, self.parts[0].shape, self.parts[0].query_reach)


def everyone(templates: Templates) -> Candidates:
    """All of the templates, keyed by their row."""
    return lambda queries: (np.arange(len(templates)), templates)
