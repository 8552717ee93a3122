"""The FAISS index of short codes, which narrows a large gallery down to the samples worth comparing."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import faiss
import numpy as np

from handid.arrays import Array
from handid.errors import SetupError
from handid.features.short_code import BITS
from handid.names import Device

LARGEST_SEGMENT = 32_768
LARGEST_K = 2048  # FAISS's limit on a GPU
_GPU_TURN = threading.RLock()  # its GPU indexes are not thread-safe, even for reading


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
        """`keys` rise, and lie above all that are here."""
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

    def nearest(self, queries: Array, count: int) -> Array:
        """The keys of about `count` codes that are nearest to any of the queries."""
        faiss.omp_set_num_threads(1)
        distances, keys, total = [], [], len(self)
        for segment in self.segments:
            # Several times a segment's fair share, since the best of all queries are wanted.
            k = min(max(4 * count * len(segment.keys) // total // len(queries), 32), len(segment.keys), LARGEST_K)
            with _GPU_TURN if self.device == "cuda" else nullcontext():
                found, places = segment.index.search(queries, k)
            distances.append(found.ravel())
            keys.append(segment.keys[places.ravel()])
        by_distance = np.concatenate(keys)[np.argsort(np.concatenate(distances), kind="stable")]
        return by_distance[np.sort(np.unique(by_distance, return_index=True)[1])[:count]]

    def _segment(self, keys: Array, codes: Array) -> _Segment:
        with _GPU_TURN if self.device == "cuda" else nullcontext():
            index = (
                faiss.GpuIndexBinaryFlat(_gpu_resources(), BITS)
                if self.device == "cuda"
                else faiss.IndexBinaryFlat(BITS)
            )
            index.add(codes)
        return _Segment(keys, codes, index)
