"""A 1,024-bit summary of where a region's lines run, for the search index.

It describes line strength by direction over a wide neighbourhood, so unlike the words it survives a shift of several
pixels. No network goes into it, and stored codes serve every model version: a change to it needs a migration.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from handid.arrays import Array
from handid.capture.directions import DIRECTIONS, direction_shares
from handid.capture.regions import Shape
from handid.capture.skin import blur
from handid.features.codes import STEP

BITS = 1024
ROUGH_BYTES = BITS // 16  # the first half of an arranged code


def places_sampled(shape: Shape) -> tuple[Array, Array]:
    """The rows and the columns of steps at which a code samples its region."""
    spacing = np.sqrt(shape.width * shape.height * DIRECTIONS / BITS)
    rows, columns = (
        ((shape.margin + np.linspace(4, side - 8, int(side / spacing))) / STEP).round().astype(int)
        for side in (shape.height, shape.width)
    )
    return rows, columns


def _shifted_bits(lines: Array, shape: Shape, reach: tuple[int, int]) -> Array:
    """Shifts down × shifts across × BITS."""
    field = np.dstack([blur(share, 1.6) - blur(share, 3.2) for share in direction_shares(lines)]) > 0
    y, x = (
        (places + np.arange(-far, far + 1)[:, None]).clip(0, side - 1)
        for places, far, side in zip(places_sampled(shape), reach, field.shape, strict=False)
    )
    bits = field[y[:, None, :, None], x[None, :, None, :]].reshape(len(y), len(x), -1)
    return np.pad(bits, ((0, 0), (0, 0), (0, BITS - bits.shape[2])))


def short_code(lines: Array, shape: Shape) -> bytes:
    return np.packbits(_shifted_bits(lines, shape, (0, 0))).tobytes()


@cache
def _search_order(shape: Shape) -> Array:
    rows, columns = places_sampled(shape)
    y, x = np.divmod(np.arange(BITS) // DIRECTIONS, len(columns))
    order = np.arange(BITS)[None]
    for key in ((x + y) % 2 + (y >= len(rows)), y, x):
        order = np.take_along_axis(order, key[order].argsort(axis=1, kind="stable"), 1).reshape(2 * len(order), -1)
    return order.ravel()


def arranged(codes: Array, shape: Shape) -> Array:
    """Stored codes with their bits in the order that a search reads them.

    Each half holds every other place, like one colour of a chessboard, and within it each quadrant has two words.
    """
    return np.packbits(np.unpackbits(codes, axis=1).take(_search_order(shape), axis=1), axis=1)


@dataclass(frozen=True)
class Query:
    """A probe's arranged codes."""

    rough: Array  # bytes; the first halves, at every other step of the likeliest shifts
    fine: Array  # words × shifts down × shifts across

    @classmethod
    def of(cls, lines: Array, shape: Shape, reach: tuple[int, int]) -> "Query":
        """`reach` is the kernel's. Few true matches lie past two thirds of it."""
        down, across = (-(-2 * steps // 3) for steps in reach)
        codes = np.packbits(_shifted_bits(lines, shape, (down, across)).take(_search_order(shape), axis=2), axis=2)
        y, x = (2 * np.arange(-far, far + 1) for far in np.maximum(np.array(reach) // 4, 1))
        rough = codes[down + y[:, None], across + x, :ROUGH_BYTES].reshape(-1, ROUGH_BYTES)
        return cls(np.ascontiguousarray(rough), np.ascontiguousarray(codes.view(np.uint64).transpose(2, 0, 1)))
