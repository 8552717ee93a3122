"""The FAISS index of short codes, which narrows a large gallery down to the samples worth comparing."""

import math
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import faiss
import numpy as np

from handid.arrays import Array
from handid.compiling import compiled
from handid.errors import SetupError
from handid.features.short_code import ROUGH_BYTES, Query
from handid.matching.simd import popcount
from handid.names import Device
from handid.parallel import Mapper, on_all_cores

LARGEST_SEGMENT = 32_768
MEASURED_IN_FULL = 4096  # a segment this small needs no rough scan
ROUGH_SHARE, LEAST_ROUGH = 0.018, 500  # of a segment, kept by the rough scan
LARGEST_K = 2048  # FAISS's limit on a GPU
_GPU_TURN = threading.RLock()  # its GPU indexes are not thread-safe, even for reading

Found = tuple[Array, Array]  # keys, and their distances
NOTHING: Found = np.zeros(0, np.int64), np.zeros(0, np.int16)


def search_device(wanted: Device) -> Device:
    present = hasattr(faiss, "StandardGpuResources") and faiss.get_num_gpus() > 0
    if wanted == "cuda" and not present:
        raise SetupError(
            "HANDID_DEVICE is cuda, but FAISS would run on the CPU. Install faiss-gpu in place of faiss-cpu."
        )
    return "cuda" if present and wanted != "cpu" else "cpu"


@cache
def _gpu_resources() -> Any:
    return faiss.StandardGpuResources()


@dataclass(frozen=True)
class _Segment:
    keys: Array  # rising
    codes: Array
    index: Any


@dataclass(frozen=True)
class Shortlist:
    """Never changed in place: adding or removing gives a new one that shares all but a segment or two.

    So searches take no lock and never wait for a writer, and a GPU index, which cannot remove, needs no other handling.
    """

    device: Device
    segments: tuple[_Segment, ...] = ()

    def __len__(self) -> int:
        return sum(len(segment.keys) for segment in self.segments)

    def keys(self) -> Array:
        return np.concatenate([np.zeros(0, np.int64), *(segment.keys for segment in self.segments)])

    def adding(self, keys: Array, codes: Array) -> "Shortlist":
        """`codes` are arranged. `keys` rise, and lie above all that are here."""
        kept = list(self.segments)
        # Merging with a tail of like size keeps segments few, at a small cost for each code.
        while kept and len(kept[-1].keys) <= 2 * len(keys) and len(kept[-1].keys) + len(keys) <= LARGEST_SEGMENT:
            tail = kept.pop()
            keys, codes = np.r_[tail.keys, keys], np.r_[tail.codes, codes]
        parts = (slice(start, start + LARGEST_SEGMENT) for start in range(0, len(keys), LARGEST_SEGMENT))
        return replace(self, segments=(*kept, *(self._segment(keys[part], codes[part]) for part in parts)))

    def removing(self, keys: Array) -> "Shortlist":
        segments = []
        for segment in self.segments:
            inside = keys[(keys >= segment.keys[0]) & (keys <= segment.keys[-1])]
            if not inside.size:
                segments.append(segment)
            elif (kept := ~np.isin(segment.keys, inside)).any():
                segments.append(self._segment(segment.keys[kept], segment.codes[kept]))
        return replace(self, segments=tuple(segments))

    def nearest(self, query: Query, count: int) -> Found:
        """FAISS scans half of each code at a few shifts, and the nearest that it finds are measured properly."""
        fine = query.fine.copy()  # Ray hands it over read-only, for which Numba would compile again

        def search(segment: _Segment) -> Found:
            rows = np.arange(len(segment.keys))
            if len(rows) > MEASURED_IN_FULL:
                each = min(math.ceil(max(ROUGH_SHARE * len(rows), LEAST_ROUGH) / len(query.rough)), LARGEST_K)
                faiss.omp_set_num_threads(1)  # the segments are spread over the cores instead
                with self._turn():
                    rows = np.unique(segment.index.search(query.rough, each)[1])
            return segment.keys[rows], distances(fine, segment.codes.view(np.uint64)[rows])

        spread: Mapper = on_all_cores if len(self) > LARGEST_SEGMENT else map
        return nearest_of(list(spread(search, self.segments)), count)

    def _turn(self) -> AbstractContextManager[object]:
        return _GPU_TURN if self.device == "cuda" else nullcontext()

    def _segment(self, keys: Array, codes: Array) -> _Segment:
        bits = 8 * ROUGH_BYTES
        with self._turn():
            on_gpu = self.device == "cuda"
            index = faiss.GpuIndexBinaryFlat(_gpu_resources(), bits) if on_gpu else faiss.IndexBinaryFlat(bits)
            index.add(codes[:, :ROUGH_BYTES])
        return _Segment(keys, codes, index)


def nearest_of(found: list[Found], count: int | None) -> Found:
    """Ties go to the lower key, so the answer does not depend on how the gallery is split up."""
    keys, apart = (np.concatenate(column) for column in zip(NOTHING, *found, strict=True))
    best = np.lexsort((keys, apart))[:count]
    return keys[best], apart[best]


@compiled
def distances(fine: Array, codes: Array) -> Array:
    """The bits in which each code differs from the probe at the best shift. Each quadrant may move a step from it."""
    _, rows, lanes = fine.shape
    shifted, size = fine.reshape(len(fine), -1), rows * lanes
    differing, across, total = (
        np.empty(size, np.int16),
        np.empty(size - 2, np.int16),
        np.empty(size - 2 * lanes - 2, np.int16),
    )
    result = np.empty(len(codes), np.int16)
    for number, code in enumerate(codes):
        total[:] = 0
        for first in range(0, 8, 2):
            a, b, c, d = code[first], code[first + 1], code[first + 8], code[first + 9]
            at_a, at_b, at_c, at_d = shifted[first], shifted[first + 1], shifted[first + 8], shifted[first + 9]
            for at in range(size):
                differing[at] = (
                    popcount(a ^ at_a[at]) + popcount(b ^ at_b[at]) + popcount(c ^ at_c[at]) + popcount(d ^ at_d[at])
                )
            # At the ends of a row the neighbour is a far shift, which only gives chance one more try.
            for at in range(len(across)):
                across[at] = min(differing[at], differing[at + 1], differing[at + 2])
            below, further = across[lanes:], across[2 * lanes :]
            for at in range(len(total)):
                total[at] += min(across[at], below[at], further[at])
        result[number] = total.min()
    return result
