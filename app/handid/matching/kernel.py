"""The compiled heart of the elastic comparison. `elastic.py` prepares its arrays and says what they mean."""

import numpy as np

from handid.arrays import Array
from handid.compiling import compiled
from handid.matching import simd

NO_SHIFT = -30_000  # fills the places beyond the reach; lower than any agreement


@compiled
def compare(
    table: Array, words: Array, valid: Array, parents: Array, tolls: Array, floor: Array, lanes: int, volume: Array
) -> Array:
    """For each stored map: the best agreement, and the sums of its blocks' chance deviations and of their squares.

    `volume` is left holding the last map's agreement for every block and group at every shift.
    """
    count, layers, rows, columns = words.shape
    blocks, size, shifts = rows * columns // 4, floor.size, np.count_nonzero(floor == 0)
    across = np.full(size + 2 * lanes, NO_SHIFT, np.int16)
    results = np.zeros((count, 3), np.float32)
    for sample in range(count):
        for node in range(len(volume)):
            for shift in range(size):
                volume[node, shift] = floor[shift]
        for column in range(columns):
            for layer in range(layers):
                for row in range(0, rows, 2):
                    upper, lower = valid[sample, row, column], valid[sample, row + 1, column]
                    if upper or lower:
                        cells = words[sample, layer, row, column], upper, words[sample, layer, row + 1, column], lower
                        block = (row // 2 * (columns // 2) + column // 2) * size
                        start = (column * layers + layer) * 16 * simd.PLANE + 2 * row * lanes
                        for at in range(0, size, simd.SPAN):
                            simd.add_words((volume, block + at, table, start + at, 2 * lanes, simd.AGREEMENT, *cells))
        for block in range(blocks):
            squares = 0
            for at in range(0, size, simd.SPAN):
                squares += simd.sum_of_squares((volume, block * size + at, floor, at))
            results[sample, 1] += np.sqrt(squares / shifts)
            results[sample, 2] += squares / shifts
        for node in range(parents.size):
            for at in range(0, size, simd.SPAN):
                simd.best_of_three((across, lanes + at, volume, node * size + at, 1, tolls[node], False))
            for at in range(0, size, simd.SPAN):
                simd.best_of_three((volume, parents[node] * size + at, across, lanes + at, lanes, tolls[node], True))
        best = NO_SHIFT
        for shift in range(size):
            best = max(best, volume[parents.size, shift])
        results[sample, 0] = best
    return results


@compiled
def trace(volume: Array, parents: Array, tolls: Array, floor: Array, lanes: int) -> Array:
    """The shift that each block and group took in the best match, as an index into its row of `volume`."""
    taken = np.empty(len(volume), np.int64)
    taken[-1] = volume[-1].argmax()
    for node in range(parents.size - 1, -1, -1):
        best = NO_SHIFT
        for down in (0, -1, 1):
            for right in (0, -1, 1):
                shift = taken[parents[node]] + down * lanes + right
                if 0 <= shift < floor.size and floor[shift] == 0:
                    value = volume[node, shift] - tolls[node] * (abs(down) + abs(right))
                    if value > best:
                        best, taken[node] = value, shift
    return taken
