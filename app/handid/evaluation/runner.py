"""Runs one method over the splits of a data set."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from handid import timing
from handid.capture.sample import Sample
from handid.errors import ImageRefused, InvalidRequest, UnreadableImage
from handid.evaluation.datasets import Dataset, Entry
from handid.evaluation.methods.base import HEADLINE, Method, Views
from handid.evaluation.protocols import Split
from handid.limits import MAX_PAIRS
from handid.parallel import Mapper, on_all_cores

Result = TypeVar("Result")
Progress = Callable[[float], None]  # told the share done; it may raise to stop the run
MOST_PAIRS_BY_REGION = 20_000_000  # past this, only the headline scores are kept


class Runner:
    def __init__(self, method: Method, dataset: Dataset, progress: Progress, mapper: Mapper = on_all_cores) -> None:
        self._method, self._dataset, self._progress, self._mapper = method, dataset, progress, mapper
        self._prepared: dict[Entry, Any] = {}
        self._done, self._total = 0.0, 1
        self.refusals: dict[tuple[Entry, bool], ImageRefused] = {}  # by sample, and whether it was being enrolled
        self.digests: dict[str, bytes] = {}
        self.probe_seconds: list[dict[str, float]] = []

    def scores(self, splits: list[Split]) -> Iterator[Views]:
        """For each split, the scores of its probes against its enrolled samples."""
        if len(splits) > 1 and not self._method.learns:
            yield from self._scored_once(splits)
            return
        self._total = sum(
            len(split.enrolled) + len(split.probes) + 2 * len(split.training) * self._method.learns for split in splits
        )
        for split in splits:
            if self._method.learns:
                self._fit(split.training)
            yield self._score(split.enrolled, split.probes)

    def _scored_once(self, splits: list[Split]) -> Iterator[Views]:
        entries = list(dict.fromkeys(entry for split in splits for entry in split.enrolled))
        (views,) = self.scores([replace(splits[0], enrolled=entries, probes=entries)])
        place = {entry: number for number, entry in enumerate(entries)}
        for split in splits:
            chosen = np.ix_(*([place[entry] for entry in side] for side in (split.probes, split.enrolled)))
            yield {name: scores[chosen] for name, scores in views.items()}

    def _fit(self, training: list[Entry]) -> None:
        self._prepared |= self.each(training, True, lambda prepared: prepared)
        if usable := [entry for entry in training if entry in self._prepared]:
            samples, identities = [self._prepared[entry] for entry in usable], [entry.identity for entry in usable]
            self._method.fit(
                samples, identities, lambda share: self._progress((self._done + share * len(training)) / self._total)
            )
        else:
            raise self._nothing_usable()
        self._done += len(training)

    def _score(self, enrolled: list[Entry], probes: list[Entry]) -> Views:
        shape = len(probes), len(enrolled)
        if (pairs := shape[0] * shape[1]) > MAX_PAIRS:
            raise InvalidRequest(f"That makes {pairs:,} pairs, and the limit is {MAX_PAIRS:,}. Use fewer identities.")
        templates = self.each(enrolled, True, self._method.enroll)
        if not templates:
            raise self._nothing_usable()
        columns = np.flatnonzero([entry in templates for entry in enrolled])
        gallery = self._method.gallery(list(templates.values()))
        del templates
        views = defaultdict[str, Any](lambda: np.full(shape, -np.inf, np.float32))
        rows = {entry: row for row, entry in enumerate(probes)}
        for entry, scored in self._results(probes, False, partial(self._method.score, gallery=gallery)):
            for name in [HEADLINE] if pairs > MOST_PAIRS_BY_REGION and HEADLINE in scored else scored:
                views[name][rows[entry], columns] = scored[name]
        return self._method.fuse(dict(views) or {HEADLINE: views[HEADLINE]})

    def each(self, entries: list[Entry], enrolling: bool, use: Callable[[Any], Result]) -> dict[Entry, Result]:
        """What `use` makes of each sample that is not refused."""
        return dict(self._results(entries, enrolling, use))

    def _results(
        self, entries: list[Entry], enrolling: bool, use: Callable[[Any], Result]
    ) -> Iterator[tuple[Entry, Result]]:
        work = partial(_attempt, self._method, use, enrolling)
        inputs = (self._prepared[entry] if entry in self._prepared else self._read(entry) for entry in entries)
        for entry, (result, seconds) in zip(entries, self._mapper(work, inputs), strict=True):
            self._done += 1
            self._progress(min(self._done / self._total, 1))
            if isinstance(result, ImageRefused):
                self.refusals[entry, enrolling] = result
                continue
            if not enrolling:
                self.probe_seconds.append(seconds)
            yield entry, result

    def _read(self, entry: Entry) -> Sample | ImageRefused:
        try:
            images = [self._dataset.read(name) for name in entry.files]
        except ImageRefused as refusal:
            return refusal
        self.digests[entry.name] = hashlib.sha256(b"".join(images)).digest()
        return Sample(images, self._dataset.lights)

    def _nothing_usable(self) -> InvalidRequest:
        (entry, _), refusal = next(iter(self.refusals.items()))
        return InvalidRequest(f"No image could be enrolled. Is the kind right? {entry.name}: {refusal.detail}")


def _attempt(method: Method, use: Callable[[Any], Any], enrolling: bool, given: Any) -> tuple[Any, dict[str, float]]:
    """What `use` makes of a sample, prepared or not yet, or else why it is refused; and the seconds of each stage."""
    with timing.recording() as seconds:
        start = time.perf_counter()
        try:
            if isinstance(given, ImageRefused):
                raise given
            result = use(_prepared(method, given, enrolling) if isinstance(given, Sample) else given)
        except ImageRefused as refusal:
            result = type(refusal)(refusal.detail)  # the original holds the image
        return result, {**seconds, "total": time.perf_counter() - start}


def _prepared(method: Method, sample: Sample, enrolling: bool) -> Any:
    try:
        return method.prepare(sample, enrolling)
    except InvalidRequest as error:  # a stack with a picture missing spoils only itself
        raise UnreadableImage(error.detail) from error
