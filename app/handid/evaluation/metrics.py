"""Error rates as pure functions of scores.

Higher scores are more alike, and a pair is accepted when its score is at or above the threshold. A refused image's
pairs score -inf and are never accepted. Ties in a ranking count against the true identity.
"""

from dataclasses import dataclass

import numpy as np

from handid.arrays import Array


@dataclass(frozen=True)
class Roc:
    """The corners of the curve, from accepting nothing to accepting all that was not refused."""

    far: Array
    gar: Array

    @classmethod
    def of(
        cls,
        genuine: Array,
        impostor: Array,
        genuine_weights: Array | None = None,
        impostor_weights: Array | None = None,
    ) -> "Roc":
        """From scores in rising order."""
        # The curve only turns at a genuine score: just above it and on it.
        corners = np.unique(genuine[genuine > -np.inf])[::-1]
        thresholds = np.c_[np.nextafter(corners, np.inf), corners].ravel()
        far, gar = accepted(impostor, thresholds, impostor_weights), accepted(genuine, thresholds, genuine_weights)
        return cls(np.r_[0, far, 1], np.r_[0, gar, gar[-1:].sum()])

    @property
    def eer(self) -> float:
        """Where the curve, its corners joined by straight lines, has as many false accepts as false rejects."""
        return float(np.interp(0, self.far - (1 - self.gar), self.far))

    def gar_at(self, far: float) -> float:
        """The best that any threshold gives without exceeding this false accept rate."""
        return float(self.gar[self.far <= far].max())


def accepted(rising: Array, thresholds: Array, weights: Array | None = None) -> Array:
    below = np.searchsorted(rising, np.asarray(thresholds, rising.dtype))
    if weights is None:
        return (len(rising) - below) / len(rising)
    from_here = np.r_[np.cumsum(weights[::-1])[::-1], 0]
    return from_here[below] / from_here[0]  # type: ignore[no-any-return]


def d_prime(genuine: Array, impostor: Array) -> float | None:
    genuine, impostor = (
        scores[np.searchsorted(scores, scores.dtype.type(-np.inf), side="right") :] for scores in (genuine, impostor)
    )
    impostor = impostor[:: len(impostor) // 2_000_000 + 1]
    if not len(genuine) or not len(impostor):
        return None
    spread = np.sqrt((genuine.var(dtype=float) + impostor.var(dtype=float)) / 2)
    return float((genuine.mean(dtype=float) - impostor.mean(dtype=float)) / spread) if spread else None


def cmc(ranks: Array, longest: int) -> Array:
    """The share of probes whose identity is among the first 1, 2, … candidates."""
    return (ranks[:, None] <= np.arange(1, longest + 1)).mean(axis=0)  # type: ignore[no-any-return]


def fnir_at_fpir(mates: Array, best_strangers: Array, fpir: float) -> float:
    """Each probe is searched twice: with its own identity enrolled, and without, as a stranger."""
    limit = np.sort(best_strangers)[::-1][int(fpir * len(best_strangers))]
    return float(1 - np.mean((mates > limit) & (mates > best_strangers)))
