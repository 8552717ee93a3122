"""The kernel's inner steps, each over all shifts at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from handid.arrays import Array
from handid.matching.simd import BYTE, INT, LONG, SHORT, Vectors

WIDTH = 32  # bytes in a register
RUNNING_SUMS = 8  # as many as leave AVX2 the registers for a lookup
NO_SKIN = 0x80  # in place of a probe's nibble; it agrees with nothing
NO_SHIFT = -30_000  # fills a group's places beyond the reach; lower than any agreement
PLANE = 1472  # bytes from one nibble plane of a table to the next; a constant keeps addresses out of registers
# For each stored nibble, the bits beyond chance in which each probe nibble agrees with it. Zeros follow, for no skin.
AGREEMENT = np.pad(2 - np.bitwise_count(np.arange(16)[:, None] ^ np.arange(16)).astype(np.int8), [(0, 16), (0, 0)])


@dataclass(frozen=True)
class Grid:
    """The shifts, row after row, and the networks compared at each."""

    rows: int
    lanes: int
    layers: int

    @property
    def size(self) -> int:
        return -(-self.rows * self.lanes // WIDTH) * WIDTH

    @property
    def real(self) -> Array:
        """Which places stand for a shift. The last of each row parts it from the next, and more fill a register."""
        places = np.arange(self.size)
        return (places % self.lanes < self.lanes - 1) & (places < self.rows * self.lanes)

    @property
    def lowest(self) -> int:
        """A block's least agreement, which also fills its other places."""
        return -128 * self.layers


def _step(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits IR callable from Numba, with a grid's three numbers as constants and then one tuple.

    Arrays in the tuple arrive as pointers.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            *constants, kinds = signature.args
            values = [
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(kinds, cgutils.unpack_tuple(builder, arguments[-1]), strict=True)
            ]
            return emit(Vectors(context, builder), Grid(*(number.literal_value for number in constants)), *values)

        return intrinsic(prefer_literal=True)(
            lambda typing_context, rows, lanes, layers, arguments: (result(rows, lanes, layers, arguments), generate)
        )

    return decorate


def _agreement(v: Vectors, nibbles: Any, pick: Any, lookup: Any) -> Any:
    """2 − popcount(nibbles ^ stored), or 0 without skin. AVX2 has no vector popcount, but can look that up."""
    b = v.builder
    if v.has_avx2:
        row = v.load(v.at(lookup, b.mul(b.zext(pick, LONG), LONG(4))), 16)
        return v.call("x86.avx2.pshuf.b", v.picked([*range(16)] * 2, row), nibbles)
    stored, zero = v.repeat(b.lshr(pick, BYTE(2)), WIDTH), nibbles.type(None)
    skin = b.and_(b.icmp_signed(">=", nibbles, zero), v.repeat(b.icmp_unsigned("<", pick, BYTE(64)), WIDTH))
    return b.select(skin, b.sub(v.repeat(BYTE(2), WIDTH), v.call("ctpop", b.xor(nibbles, stored))), zero)


def _two_cells(v: Vectors, grid: Grid, planes: Any, picks: list[Any], lookup: Any, offsets: Sequence[int]) -> list[Any]:
    """The agreement of a stored cell and the one below it. Where rows fill whole registers, the two share loads."""
    b = v.builder
    sums = [cgutils.alloca_once_value(b, v.constant(BYTE, [0] * WIDTH)) for _ in offsets]
    with cgutils.for_range(b, LONG(16)) as nibble:
        plane = v.at(planes, b.mul(nibble.index, LONG(PLANE)))
        for total, offset in zip(sums, offsets, strict=True):
            for row in range(2):
                met = v.load(v.at(plane, offset + 2 * row * grid.lanes), WIDTH)
                pick = b.load(v.at(picks[row], nibble.index))
                b.store(b.add(b.load(total), _agreement(v, met, pick, lookup)), total)
    return [b.load(total) for total in sums]


@_step(types.void)
def match_block(
    v: Vectors,
    grid: Grid,
    volume: Any,
    to: Any,
    table: Any,
    start: Any,
    picks: Any,
    at: Any,
    below: Any,
    layer_apart: Any,
    lookup: Any,
) -> None:
    """A block's agreement. Each network's is counted in bytes, so a perfect one reads 127 and not 128.

    `table` has 16 planes for each column and network, from `start` on. `picks` has 16 bytes for each cell.
    """
    b, offsets = v.builder, range(0, grid.size, WIDTH)
    for first in range(0, len(offsets), RUNNING_SUMS):
        some, pairs = offsets[first : first + RUNNING_SUMS], []
        for column, layer in np.ndindex(2, grid.layers):
            planes = v.at(table, start, 16 * (column * grid.layers + layer) * PLANE)
            upper = v.at(picks, at, 16 * column, b.mul(layer_apart, LONG(layer)))
            pairs.append(_two_cells(v, grid, planes, [upper, v.at(upper, below)], lookup, some))
        for offset, *sums in zip(some, *pairs, strict=True):
            real = grid.real[offset : offset + WIDTH]
            most = v.constant(BYTE, np.where(real, 127, -128))
            networks = (v.call("sadd.sat", *sums[layer :: grid.layers]) for layer in range(grid.layers))
            total = reduce(b.add, (v.widen(v.call("smin", network, most), SHORT) for network in networks))
            v.store(total, v.at(volume, to, offset))


@_step(types.int32)
def sum_of_squares(v: Vectors, grid: Grid, volume: Any, at: Any) -> Any:
    """Of a block's agreement at every shift."""
    b, pairs = v.builder, []
    for offset in range(0, grid.size, WIDTH):
        value = v.widen(v.load(v.at(volume, at, offset), WIDTH), INT)
        # Adding neighbours first lets the compiler use one multiply-and-add.
        pairs.append(b.add(*(v.picked(range(odd, WIDTH, 2), b.mul(value, value)) for odd in (0, 1))))
    return b.sub(v.call("vector.reduce.add", reduce(b.add, pairs)), INT(int((~grid.real).sum()) * grid.lowest**2))


@_step(types.void)
def add_with_slack(v: Vectors, grid: Grid, volume: Any, to: Any, at: Any, toll: Any) -> None:
    """At each shift, add the best of the values within a step of it, less the toll for each step taken."""
    b, count = v.builder, WIDTH // 2
    tolls = v.repeat(b.trunc(toll, SHORT), count)
    offsets = range(0, grid.rows * grid.lanes, count)

    def best(before: Any, own: Any, after: Any) -> Any:
        return v.call("smax", own, b.sub(v.call("smax", before, after), tolls))

    @cache
    def across(offset: int) -> Any:
        if past := offset % count:
            return v.picked(range(past, past + count), across(offset - past), across(offset - past + count))
        if offset not in offsets:
            return v.repeat(SHORT(NO_SHIFT), count)
        inside = v.constant(SHORT, np.where(np.arange(count) + offset < offsets.stop, 2**15 - 1, NO_SHIFT))
        return v.call("smin", best(*(v.load(v.at(volume, at, offset + step), count) for step in (-1, 0, 1))), inside)

    for offset in offsets:
        total, gained = v.at(volume, to, offset), best(*(across(offset + step * grid.lanes) for step in (-1, 0, 1)))
        v.store(v.call("sadd.sat", v.load(total, count), gained), total)
