"""All the figures of one trial, within little more memory than its scores take."""

from typing import Any

import numpy as np

from handid.arrays import Array
from handid.evaluation import metrics
from handid.evaluation.metrics import Roc
from handid.evaluation.protocols import Trial
from handid.matching.calibration import threshold
from handid.names import DEFAULT_FAR, DEFAULT_FPIR

Figures = dict[str, Any]
FARS = {f"1e-{power}": 10.0**-power for power in range(2, 7)}
FPIRS = {f"1e-{power}": 10.0**-power for power in range(1, 5)}
PROMISED_SCORES = (20, 30, 40, 50)
BOOTSTRAP_ROUNDS, BOOTSTRAP_PAIRS = 200, 50_000
LONGEST_CMC, MOST_SUSPECTS = 20, 50


class Pairs:
    """A trial's scores, parted into genuine and impostor and sorted."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.identities, numbers = np.unique(np.r_[trial.probe_ids, trial.gallery_ids], return_inverse=True)
        self.rows, self.columns = np.split(numbers, [len(trial.probe_ids)])
        impostor, filled, genuine, searches = np.empty(trial.scores.size, np.float32), 0, [], []
        for identity, row in zip(self.rows, trial.scores, strict=True):
            scored = ~np.isnan(row)
            mates, others = row[scored & (self.columns == identity)], row[scored & (self.columns != identity)]
            impostor[filled : filled + len(others)] = others
            filled += len(others)
            genuine += [(score, identity) for score in mates]
            if len(mates) and len(others):
                rank = 1 + (others >= mates.max()).sum() if mates.max() > -np.inf else np.inf
                searches.append((mates.max(), others.max(), rank, identity))
        self.impostor = impostor[:filled]
        self.impostor.sort()
        scores, owners = np.array(sorted(genuine)).T
        self.genuine, self.owners = scores.astype(np.float32), owners.astype(int)
        self.mates, self.best_strangers, self.ranks, self.searchers = np.array(searches).reshape(-1, 4).T
        self.roc = Roc.of(self.genuine, self.impostor)

    def headline(self) -> Figures:
        return {
            "eer": self.roc.eer,
            "gar_at_far": self._gars(self.roc),
            "rank1": float(np.mean(self.ranks == 1)) if self.trial.rank1 is None else self.trial.rank1,
        }

    def details(self) -> Figures:
        fars = np.unique(np.r_[np.geomspace(1 / len(self.impostor), 1, 80), self.roc.eer])
        return {
            "genuine_pairs": len(self.genuine),
            "impostor_pairs": len(self.impostor),
            "d_prime": metrics.d_prime(self.genuine, self.impostor),
            "fnir_at_fpir": {
                name: metrics.fnir_at_fpir(self.mates, self.best_strangers, rate)
                if rate * len(self.mates) >= 1
                else None
                for name, rate in FPIRS.items()
            },
            "roc": {"far": fars.tolist(), "gar": [self.roc.gar_at(far) for far in fars]},
            "cmc": metrics.cmc(self.ranks, min(LONGEST_CMC, len(self.columns))).tolist() if len(self.ranks) else [],
            "confidence_95": self._intervals(),
            "likely_mislabelled": self._suspects(),
        }

    def at_service_thresholds(self) -> Figures:
        """For scores that promise error rates: what the defaults do, and whether the promise holds."""
        verify = threshold(DEFAULT_FAR, self.trial.samples_each)
        identify = threshold(DEFAULT_FPIR, self.trial.samples_each * len(self.columns))
        far, *at_scores = metrics.accepted(self.impostor, np.array([verify, *PROMISED_SCORES])).tolist()
        found, mistaken = (self.mates >= identify) & (self.ranks == 1), self.best_strangers >= identify
        return {
            "verify": {"threshold": verify, "false_reject": float(np.mean(self.genuine < verify)), "false_accept": far},
            "identify": {
                "threshold": identify,
                "false_negative": float(np.mean(~found)),
                "false_positive": float(np.mean(mistaken)),
            },
            "false_match_rate_at_score": dict(zip(map(str, PROMISED_SCORES), at_scores, strict=True)),
        }

    def _gars(self, roc: Roc) -> dict[str, float | None]:
        return {
            name: roc.gar_at(far) if round(far * len(self.impostor), 9) >= 1 else None for name, far in FARS.items()
        }

    def _impostor_sample(self, rng: np.random.Generator) -> Array:
        """Rows of score, weight, probe identity and gallery identity: every high score, and a sample of the rest."""
        high = self.impostor[-BOOTSTRAP_PAIRS:][0]
        share, kept = min(BOOTSTRAP_PAIRS / len(self.impostor), 1), []
        for identity, row in zip(self.rows, self.trial.scores, strict=True):
            drawn = (row > high) | ((row <= high) & (rng.random(len(row), np.float32) < share))
            columns = np.flatnonzero(drawn & (self.columns != identity))
            weights = np.where(row[columns] > high, 1, 1 / share)
            kept.append(np.c_[row[columns], weights, np.full(len(columns), identity), self.columns[columns]])
        sample = np.concatenate(kept)
        return sample[sample[:, 0].argsort()]

    def _intervals(self) -> Figures:
        """Identities are drawn with replacement, since the pairs of one hand rise and fall together."""
        rng, count = np.random.default_rng(0), len(self.identities)
        scores, weights, *sides = self._impostor_sample(rng).T
        scores, (rows, columns), rounds = scores.astype(np.float32), np.array(sides, int), []
        for _ in range(BOOTSTRAP_ROUNDS):
            times = np.bincount(rng.integers(count, size=count), minlength=count)
            impostor_weights, searchers = weights * times[rows] * times[columns], times[self.searchers.astype(int)]
            if impostor_weights.any() and searchers.any():
                roc = Roc.of(self.genuine, scores, times[self.owners], impostor_weights)
                rounds.append(
                    [roc.eer, np.average(self.ranks == 1, weights=searchers), *map(roc.gar_at, FARS.values())]
                )
        eer, rank1, *gars = (
            np.quantile(rounds, [0.025, 0.975], axis=0).T.tolist() if rounds else [None] * (2 + len(FARS))
        )
        measured = self._gars(self.roc)
        gars_by_far = {
            name: None if measured[name] is None else interval for name, interval in zip(FARS, gars, strict=True)
        }
        return {"eer": eer, "rank1": rank1 if self.trial.rank1 is None else None, "gar_at_far": gars_by_far}

    def _suspects(self) -> list[Figures]:
        """Identities that match another as well as most match themselves, or that never match themselves."""
        usual = self.impostor[int(0.99 * len(self.impostor))]
        typical = self.genuine[len(self.genuine) // 4]
        if not typical > usual > -np.inf:
            return []  # the method tells too little apart to question the labels
        suspects: dict[tuple[int, ...], str] = {}
        far_above = max(
            typical - (typical - usual) / 4,
            self.impostor[len(self.impostor) // 2] + 3 * (usual - self.impostor[len(self.impostor) // 2]),
        )
        for identity, row in zip(self.rows, self.trial.scores, strict=True):
            for other in self.columns[(row >= far_above) & (self.columns != identity)][:MOST_SUSPECTS]:
                suspects[tuple(sorted((identity, other)))] = "They match like one hand."
        for identity, best in dict(zip(self.owners, self.genuine, strict=True)).items():
            if -np.inf < best < usual:
                suspects[identity,] = "No probe matches the enrolled image."
        listed = [{"identities": self.identities[list(key)].tolist(), "reason": why} for key, why in suspects.items()]
        return listed[:MOST_SUSPECTS]


def averaged(folds: list[Any]) -> Any:
    """The mean of each number over the folds. What is not a number comes from the first."""
    if isinstance(folds[0], dict):
        return {key: averaged([fold[key] for fold in folds]) for key in folds[0]}
    if any(fold is None for fold in folds):
        return None
    return float(np.mean(folds)) if isinstance(folds[0], float) else folds[0]
