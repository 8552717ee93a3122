"""The compiled heart of the elastic comparison. `elastic.py` prepares its arrays and says what they mean."""

import inspect
import zlib
from collections.abc import Callable
from functools import cache

import numpy as np

from handid.arrays import Array
from handid.compiling import compiled, compiled_loosely
from handid.matching import simd, steps
from handid.matching.steps import BLANK, LOOKUP, NO_SHIFT, PLANE, Grid

BLOCK_TOLL = 6  # bits; keeps a block without clear lines from wandering after noise
EACH_QUARTER = np.uint64(0x0001000100010001)


@cache
def comparer(grid: Grid) -> Callable[[Array, Array, Array, Array, Array, Array], Array]:
    """The kernel for one grid. Knowing it when compiling keeps a block's sums in registers."""
    down, lanes, layers, size, shifts = grid.rows, grid.lanes, grid.layers, grid.size, int(grid.real.sum())

    def compare(table: Array, words: Array, valid: Array, parents: Array, floor: Array, volume: Array) -> Array:
        """For each stored map: the best agreement, and the sums of its blocks' chance deviations and of their squares.

        Maps are taken two at a time. `volume` is left with the last two's agreement: blocks and groups × 2 × shifts.
        """
        count, _, rows, columns = words.shape
        blocks, results = rows * columns // 4, np.empty((count, 3), np.float32)
        pick_words, squares = np.empty((layers, 4 * rows * columns), np.uint64), np.empty((2, blocks), np.float32)
        picks = pick_words.reshape(-1).view(np.uint16)
        for first in range(0, count, 2):
            second = min(first + 1, count - 1)
            for layer in range(layers):
                both = words[first, layer].ravel(), words[second, layer].ravel()
                _pick(both, (valid[first].ravel(), valid[second].ravel()), pick_words[layer])
            for node in range(blocks, len(volume)):
                for twin in range(2):
                    for shift in range(size):
                        volume[node, twin, shift] = floor[shift]
            for column in range(0, columns, 2):
                for row in range(0, rows, 2):
                    to = 2 * (row // 2 * (columns // 2) + column // 2) * size
                    start, at = 16 * column * layers * PLANE + 2 * row * lanes, 16 * (row * columns + column)
                    steps.match_block(
                        down,
                        lanes,
                        layers,
                        (volume, to, table, start, picks, at, 16 * columns, 16 * rows * columns, LOOKUP),
                    )
                # Apart from the loop above: values just stored are slow to read at an offset.
                for row in range(rows // 2):
                    block = row * (columns // 2) + column // 2
                    for twin in range(second - first + 1):
                        to, at = (2 * parents[block] + twin) * size, (2 * block + twin) * size
                        squares[twin, block] = steps.sum_of_squares(down, lanes, layers, (volume, at))
                        steps.add_with_slack(down, lanes, layers, (volume, to, at, BLOCK_TOLL))
            for twin in range(second - first + 1):
                for group in range(blocks, parents.size):
                    to, at = (2 * parents[group] + twin) * size, (2 * group + twin) * size
                    steps.add_with_slack(down, lanes, layers, (volume, to, at, 0))
                best, deviations, variance = np.int16(NO_SHIFT), np.float32(0), np.float32(0)
                for shift in range(size):
                    best = max(best, volume[parents.size, twin, shift])
                for block in range(blocks):
                    deviations += np.sqrt(squares[twin, block])
                    variance += squares[twin, block]
                result = results[first + twin]
                result[0], result[1], result[2] = best, deviations / shifts**0.5, variance / shifts
        return results

    # Numba names cached code after this. It would mix up kernels of one name, and miss a change to another file.
    emitters = zlib.crc32((inspect.getsource(steps) + inspect.getsource(simd)).encode())
    compare.__qualname__ = f"compare_{down}_{lanes}_{layers}_{emitters}"
    return compiled_loosely(compare)


@compiled
def _pick(words: tuple[Array, Array], valid: tuple[Array, Array], picks: Array) -> None:
    """For each nibble of two maps, 16 bits that hold its place in LOOKUP. A word's quarters give one each in turn."""
    nibbles = EACH_QUARTER * np.uint64(15)
    for cell in range(len(words[0])):
        blanks = EACH_QUARTER * np.uint64((not valid[0][cell]) << BLANK | (not valid[1][cell]) << BLANK + 1)
        for turn in range(4):
            first, second = words[0][cell] >> np.uint64(4 * turn), words[1][cell] >> np.uint64(4 * turn)
            picks[4 * cell + turn] = (first & nibbles) << np.uint64(4) | (second & nibbles) << np.uint64(8) | blanks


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
