"""The compiled heart of the elastic comparison. `elastic.py` prepares its arrays and says what they mean."""

import inspect
import zlib
from collections.abc import Callable
from functools import cache

import numpy as np

from handid.arrays import Array
from handid.compiling import compiled, compiled_loosely
from handid.matching import simd, steps
from handid.matching.steps import AGREEMENT, NO_SHIFT, PLANE, Grid

BLOCK_TOLL = 6  # bits; keeps a block without clear lines from wandering after noise
NIBBLES, WITHOUT_SKIN = np.uint64(0x3C3C3C3C3C3C3C3C), np.uint64(0x4040404040404040)


@cache
def comparer(grid: Grid) -> Callable[[Array, Array, Array, Array, Array, Array], Array]:
    """The kernel for one grid. Knowing it when compiling keeps a block's sums in registers."""
    down, lanes, layers, size, shifts = grid.rows, grid.lanes, grid.layers, grid.size, int(grid.real.sum())

    def compare(table: Array, words: Array, valid: Array, parents: Array, floor: Array, volume: Array) -> Array:
        """For each stored map: the best agreement, and the sums of its blocks' chance deviations and of their squares.

        `volume` is left holding the last map's agreement for every block and group at every shift.
        """
        count, _, rows, columns = words.shape
        blocks, results = rows * columns // 4, np.empty((count, 3), np.float32)
        pick_words, squares = np.empty((layers, 2 * rows * columns), np.uint64), np.empty(blocks, np.float32)
        picks = pick_words.reshape(-1).view(np.uint8)
        for sample in range(count):
            for layer in range(layers):
                _pick(words[sample, layer].ravel(), valid[sample].ravel(), pick_words[layer])
            for node in range(blocks, len(volume)):
                for shift in range(size):
                    volume[node, shift] = floor[shift]
            for column in range(0, columns, 2):
                for row in range(0, rows, 2):
                    to = (row // 2 * (columns // 2) + column // 2) * size
                    start, at = 16 * column * layers * PLANE + 2 * row * lanes, 16 * (row * columns + column)
                    steps.match_block(
                        down,
                        lanes,
                        layers,
                        (volume, to, table, start, picks, at, 16 * columns, 16 * rows * columns, AGREEMENT),
                    )
                # Apart from the loop above: values just stored are slow to read at an offset.
                for row in range(rows // 2):
                    block = row * (columns // 2) + column // 2
                    squares[block] = steps.sum_of_squares(down, lanes, layers, (volume, block * size))
                    steps.add_with_slack(down, lanes, layers, (volume, parents[block] * size, block * size, BLOCK_TOLL))
            for group in range(blocks, parents.size):
                steps.add_with_slack(down, lanes, layers, (volume, parents[group] * size, group * size, 0))
            best, deviations, variance = np.int16(NO_SHIFT), np.float32(0), np.float32(0)
            for shift in range(size):
                best = max(best, volume[parents.size, shift])
            for block in range(blocks):
                deviations += np.sqrt(squares[block])
                variance += squares[block]
            results[sample, 0], results[sample, 1], results[sample, 2] = (
                best,
                deviations / shifts**0.5,
                variance / shifts,
            )
        return results

    # Numba names cached code after this. It would mix up kernels of one name, and miss a change to another file.
    emitters = zlib.crc32((inspect.getsource(steps) + inspect.getsource(simd)).encode())
    compare.__qualname__ = f"compare_{down}_{lanes}_{layers}_{emitters}"
    return compiled_loosely(compare)


@compiled
def _pick(words: Array, valid: Array, picks: Array) -> None:
    """A byte for each nibble, the low ones of a word first, that holds four times its row of AGREEMENT."""
    for cell in range(len(words)):
        blank = np.uint64(0) if valid[cell] else WITHOUT_SKIN
        picks[2 * cell] = words[cell] << np.uint64(2) & NIBBLES | blank
        picks[2 * cell + 1] = words[cell] >> np.uint64(2) & NIBBLES | blank


@compiled
def trace(volume: Array, parents: Array, blocks: int, floor: Array, lanes: int) -> Array:
    """The shift that each block and group took in the best match, as an index into its row of `volume`."""
    taken = np.empty(len(volume), np.int64)
    taken[-1] = volume[-1].argmax()
    for node in range(parents.size - 1, -1, -1):
        best = NO_SHIFT
        for down in (0, -1, 1):
            for right in (0, -1, 1):
                shift = taken[parents[node]] + down * lanes + right
                if 0 <= shift < floor.size and floor[shift] == 0:
                    value = volume[node, shift] - BLOCK_TOLL * (node < blocks) * (abs(down) + abs(right))
                    if value > best:
                        best, taken[node] = value, shift
    return taken
