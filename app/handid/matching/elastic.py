"""Compares two maps of binary words, letting parts of the stored one slide separately, as skin does.

A word is 64 bits that describe an 8 px cell. A stored map has one word for each cell and network; a probe has one at
every 4 px. Four cells make a block. Each block may sit one step from its 2×2 group, each group one step from the
group above it, and so on up to one shift for the whole map.

The agreement at all the other shifts shows what chance gives for this very pair. Measuring the best one against that
spread is what keeps scores comparable between cameras, and keeps stripes, blur and blank skin from scoring high.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from handid.arrays import Array
from handid.features.codes import CELL, STEP, CodeMap
from handid.matching import kernel
from handid.matching.steps import NO_SHIFT, NO_SKIN, PLANE, Grid

SLACK_GAIN = 1.4  # what slack gains a stranger in each block, in that block's deviations


@dataclass(frozen=True)
class Layout:
    rows: int  # cells
    columns: int
    layers: int  # networks
    reach: tuple[int, int]  # steps up or down, and left or right
    levels: int  # of slack

    @property
    def grid(self) -> Grid:
        return Grid(2 * self.reach[0] + 1, self.lanes, self.layers)

    @property
    def lanes(self) -> int:
        """The shifts along a row, and one unused place that parts it from the next row."""
        return 2 * self.reach[1] + 2

    @property
    def blocks(self) -> int:
        return self.rows * self.columns // 4

    @cached_property
    def floor(self) -> Array:
        """Zero for each shift, row after row, and NO_SHIFT for the unused places."""
        return np.where(self.grid.real, 0, NO_SHIFT).astype(np.int16)

    @cached_property
    def parents(self) -> Array:
        """For each block and then each group, the number of the group that holds it. The whole map comes last."""
        parents: list[int] = []
        rows, columns = self.rows // 2, self.columns // 2
        for level in range(self.levels):
            first, across = len(parents) + rows * columns, (columns + 1) // 2
            last = level == self.levels - 1
            parents += [first + (0 if last else y // 2 * across + x // 2) for y, x in np.ndindex(rows, columns)]
            rows, columns = (rows + 1) // 2, across
        return np.array(parents)


@dataclass(frozen=True)
class Alignment:
    """Where each block of a stored map found its match in the probe."""

    centres: Array  # blocks × (x, y), in working pixels from the corner of the core
    shifts: Array  # blocks × (x, y), in working pixels
    agreement: Array  # 0 is chance and 1 is every bit


class ShiftedMap:
    """A probe's map, laid out so that what one stored cell meets at all shifts lies side by side in memory."""

    def __init__(self, codes: CodeMap, layout: Layout) -> None:
        self.layout = layout
        up, left = layout.reach
        # Networks × the byte within a quarter of a word × the quarter × rows × columns.
        as_bytes = codes.words.view(np.uint8).reshape(*codes.words.shape, 4, 2).transpose(0, 4, 3, 1, 2)
        nibbles = np.stack([as_bytes & 15, as_bytes >> 4], axis=2).reshape(-1, *codes.valid.shape)
        height = 2 * layout.rows - 2 + -(-layout.floor.size // layout.lanes)
        width = 2 * (layout.columns + left)
        planes = np.full((len(nibbles), height, width), NO_SKIN, np.uint8)
        top, side = up - codes.margin, left - codes.margin
        seen = np.s_[..., max(-top, 0) : height - top, max(-side, 0) : width - side]
        known = nibbles[seen] | ~codes.valid[seen] * np.uint8(NO_SKIN)
        planes[:, max(top, 0) :, max(side, 0) :][:, : known.shape[1], : known.shape[2]] = known
        windows = sliding_window_view(planes, layout.lanes, axis=2)[:, :, ::2].transpose(2, 0, 1, 3)
        self._table = _cache_aligned((*windows.shape[:2], PLANE), np.uint8)
        # Copied a row of shifts at a time, as one item each, which is three times as fast as by bytes.
        row = f"V{layout.lanes}"
        self._table[..., : height * layout.lanes].view(row)[:] = windows.view(row)[..., 0]

    def sums(self, words: Array, valid: Array, volume: Array | None = None) -> Array:
        layout = self.layout
        if words.shape[1:] != (layout.layers, layout.rows, layout.columns) or valid.shape != words[:, 0].shape:
            raise ValueError(f"Maps of shape {words.shape} do not fit {layout}")
        words, valid = np.require(words, np.uint64, ["C", "A", "W"]), np.require(valid, bool, ["C", "A", "W"])
        volume = self._empty_volume() if volume is None else volume
        return kernel.comparer(layout.grid)(self._table, words, valid, layout.parents, layout.floor, volume)

    def compare(self, words: Array, valid: Array) -> Array:
        """For each of the stacked stored maps, how many chance deviations its best agreement stands out by."""
        best, deviations, variance = self.sums(words, valid).T
        return (best - SLACK_GAIN * deviations) / np.sqrt(variance + 1)  # type: ignore[no-any-return]

    def align(self, words: Array, valid: Array) -> Alignment:
        layout, volume = self.layout, self._empty_volume()
        self.sums(words[None], valid[None], volume)
        volume = volume[:, 0]
        taken = kernel.trace(volume, layout.parents, layout.blocks, layout.floor, layout.lanes)[: layout.blocks]
        shifts = np.stack(np.divmod(taken, layout.lanes), axis=1) - layout.reach
        corners = np.indices((layout.rows // 2, layout.columns // 2)).reshape(2, -1).T * 2 * CELL
        agreement = volume[np.arange(layout.blocks), taken] / (128 * layout.layers)
        return Alignment(corners[:, ::-1] + CELL - 0.5, shifts[:, ::-1] * STEP, agreement)

    def _empty_volume(self) -> Array:
        volume = _cache_aligned((len(self.layout.parents) + 2, 2, self.layout.floor.size), np.int16)
        volume[..., [0, -1]] = NO_SHIFT  # the kernel reads one place past each end of a row
        return volume[1:]


def _cache_aligned(shape: tuple[int, ...], dtype: type[np.generic]) -> Array:
    """An empty array whose vectors never straddle two cache lines, which costs the kernel a fifth of its speed."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
