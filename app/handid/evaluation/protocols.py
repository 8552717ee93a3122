"""Which samples are enrolled, which probe, and how their scores become a table of probes against identities."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from handid.arrays import Array
from handid.errors import InvalidRequest
from handid.evaluation.datasets import Entry
from handid.names import Protocol

PAPER_SHOTS, PAPER_REPEATS = 4, 5


@dataclass(frozen=True)
class Trial:
    scores: Array  # probes × gallery; -inf where an image was refused, NaN for a pair that the protocol leaves out
    probe_ids: Array
    gallery_ids: Array
    samples_each: int = 1  # enrolled for an identity, at most
    rank1: float | None = None  # where the protocol identifies in its own way


@dataclass(frozen=True)
class Split:
    training: list[Entry]  # for a method that learns
    enrolled: list[Entry]
    probes: list[Entry]
    trial: Callable[[Array], Trial]  # from the scores of probes × enrolled


def splits(entries: list[Entry], protocol: Protocol, shots: int) -> list[Split]:
    groups = [list(group) for _, group in groupby(entries, key=lambda entry: entry.identity)]
    least = 4 if protocol == "5x2-fold" else 2
    if len(groups) < least or all(len(group) < 2 for group in groups):
        raise InvalidRequest(f"The {protocol} protocol needs {least} or more identities, and two images of some.")
    if protocol == "all-pairs":
        return [Split(entries, entries, entries, lambda scores: _each_pair_once(scores, entries))]
    if protocol == "5x2-fold":
        return list(_folds([group for group in groups if len(group) > 1]))
    return [_first_shots(groups, shots if protocol == "n-shot" else 1)]


def _ids(entries: list[Entry]) -> Array:
    return np.array([entry.identity for entry in entries])


def _best_per_identity(scores: Array, enrolled: list[Entry], probes: list[Entry], rank1: float | None = None) -> Trial:
    identities, starts, counts = np.unique(_ids(enrolled), return_index=True, return_counts=True)
    best = scores if counts.max() == 1 else np.maximum.reduceat(scores, starts, axis=1)
    return Trial(best, _ids(probes), identities, int(counts.max()), rank1)


def _first_shots(groups: list[list[Entry]], shots: int) -> Split:
    enrolled, probes = [], []
    for group in groups:
        first_session = [entry for entry in group if entry.session == group[0].session]
        later = group[len(first_session) :]
        taken = first_session[: shots if later else max(min(shots, len(group) - 1), 1)]
        enrolled += taken
        probes += later or group[len(taken) :]
    return Split(enrolled, enrolled, probes, lambda scores: _best_per_identity(scores, enrolled, probes))


def _each_pair_once(scores: Array, entries: list[Entry]) -> Trial:
    rank1 = _leave_one_out(scores, entries)
    for row in range(len(scores)):
        scores[row, row:] = np.nan
    return Trial(scores, _ids(entries), _ids(entries), rank1=rank1)


def _leave_one_out(scores: Array, entries: list[Entry]) -> float:
    ids, right = _ids(entries), []
    for index, row in enumerate(scores):
        same = ids == ids[index]
        mates = np.delete(row[same], same[:index].sum())
        if mates.size:
            right.append(mates.max() > row[~same].max())
    return float(np.mean(right))


def _folds(groups: list[list[Entry]]) -> Iterator[Split]:
    if len(groups) < 4:
        raise InvalidRequest("The 5x2-fold protocol needs four or more identities with two images each.")
    rng = np.random.default_rng(0)
    for _ in range(PAPER_REPEATS):
        halves = [[groups[index] for index in sorted(half)] for half in np.array_split(rng.permutation(len(groups)), 2)]
        for training, tested in (halves, halves[::-1]):
            yield _fold([entry for group in training for entry in group], tested)


def _fold(training: list[Entry], groups: list[list[Entry]]) -> Split:
    tested = [entry for group in groups for entry in group]
    stored = np.array([index < min(PAPER_SHOTS, len(group) - 1) for group in groups for index in range(len(group))])
    enrolled, probes = ([tested[index] for index in np.flatnonzero(side)] for side in (stored, ~stored))

    def trial(scores: Array) -> Trial:
        return _best_per_identity(scores[np.ix_(~stored, stored)], enrolled, probes, _leave_one_out(scores, tested))

    return Split(training, tested, tested, trial)
