"""The kernel's inner steps, each over all shifts at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from handid.arrays import Array
from handid.matching.simd import BIT, BYTE, INT, LONG, SHORT, Vectors

WIDTH = 32  # bytes in a register
RUNNING_SUMS = 4  # of each kind; as many as leave AVX2 the registers for three lookups
NO_SKIN = 0x80  # in place of a probe's nibble; it agrees with nothing
NO_SHIFT = -30_000  # fills a group's places beyond the reach; lower than any agreement
PLANE = 1472  # bytes from one nibble plane of a table to the next; a constant keeps addresses out of registers
BLANK = 12  # the bit of a pick that says that the first stored cell has no skin; the next bit is the second's


def _lookup() -> Array:
    """For a nibble of each of two stored maps, the bits in which each probe nibble equals them: four bits for each map.

    A stored cell without skin reads as chance.
    """
    second_blank, first_blank, second, first, probe = np.indices((2, 2, 16, 16, 16))
    low, high = (
        np.where(blank, 2, 4 - np.bitwise_count(stored ^ probe))
        for stored, blank in ((first, first_blank), (second, second_blank))
    )
    return (low | high << 4).astype(np.uint8).ravel()  # type: ignore[no-any-return]


LOOKUP = _lookup()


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


def _equal_bits(v: Vectors, nibbles: Any, pick: Any, lookup: Any) -> Any:
    """The entries of LOOKUP at `pick` + each of the nibbles, or 0 without skin. AVX2 looks up 32 at once."""
    b = v.builder
    if v.has_avx2:
        row = v.load(v.at(lookup, b.zext(pick, LONG)), 16)
        return v.call("x86.avx2.pshuf.b", v.picked([*range(16)] * 2, row), nibbles)
    counts, zero = [], nibbles.type(None)
    for twin in range(2):
        stored = v.repeat(b.trunc(b.and_(b.lshr(pick, SHORT(4 + 4 * twin)), SHORT(15)), BYTE), WIDTH)
        equal = b.sub(v.repeat(BYTE(4), WIDTH), v.call("ctpop", b.xor(nibbles, stored)))
        blank = b.trunc(b.lshr(pick, SHORT(BLANK + twin)), BIT)
        counts.append(b.select(blank, v.repeat(BYTE(2), WIDTH), equal))
    both = b.or_(counts[0], b.shl(counts[1], v.repeat(BYTE(4), WIDTH)))
    return b.select(b.icmp_signed(">=", nibbles, zero), both, zero)


def _down_a_nibble(v: Vectors, vector: Any) -> Any:
    """Bytes cannot be shifted alone, so each even one gains the low half of the next."""
    b, shorts = v.builder, v.repeat(SHORT(4), WIDTH // 2)
    return b.bitcast(b.lshr(b.bitcast(vector, shorts.type), shorts), vector.type)


def _two_cells(v: Vectors, grid: Grid, planes: Any, picks: list[Any], lookup: Any, offsets: Sequence[int]) -> list[Any]:
    """At each offset and for each of the two stored maps, the agreement of a cell and the one below it.

    The counts of three lookups fit in half a byte. They are summed as they are, and again moved down by half a byte.
    The halves run into each other in both sums, but in a way that the other sum undoes.
    """
    b = v.builder
    sums = [[cgutils.alloca_once_value(b, v.constant(BYTE, [0] * WIDTH)) for _ in range(2)] for _ in offsets]

    def met(nibble: Any, row: int, offset: int) -> Any:
        return v.load(v.at(planes, b.mul(nibble, LONG(PLANE)), offset + 2 * row * grid.lanes), WIDTH)

    def count(places: list[tuple[Any, int]]) -> None:
        for totals, offset in zip(sums, offsets, strict=True):
            found = (_equal_bits(v, met(n, row, offset), b.load(v.at(picks[row], n)), lookup) for n, row in places)
            both = reduce(b.add, found)
            for total, more in zip(totals, (both, _down_a_nibble(v, both)), strict=True):
                b.store(b.add(b.load(total), more), total)

    count([(LONG(0), 0), (LONG(0), 1)])
    with cgutils.for_range_slice(b, LONG(1), LONG(16), LONG(3)) as (first, _):
        places = [(b.add(first, LONG(nibble)), row) for nibble, row in np.ndindex(3, 2)]
        count(places[:3])
        count(places[3:])

    agreements = []
    for totals, offset in zip(sums, offsets, strict=True):
        plain, moved = map(b.load, totals)
        first = b.sub(plain, b.shl(moved, v.repeat(BYTE(4), WIDTH)))
        second = b.sub(moved, b.and_(_down_a_nibble(v, plain), v.constant(BYTE, [0xF0, 0] * (WIDTH // 2))))
        skin = (b.icmp_signed(">=", met(LONG(0), row, offset), plain.type(None)) for row in range(2))
        chance = reduce(b.add, (b.select(one, v.repeat(BYTE(32), WIDTH), plain.type(None)) for one in skin))
        agreements += [b.sub(first, chance), b.sub(second, chance)]
    return agreements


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
    """A block's agreement in each of two stored maps. A network's is counted in bytes, so a perfect one reads 127.

    `table` has 16 planes for each column and network, from `start` on. `picks` has 16 for each cell.
    """
    b, offsets = v.builder, range(0, grid.size, WIDTH)
    halves = cgutils.alloca_once(b, BYTE, 2 * grid.layers * 2 * grid.size)  # columns × networks × maps × shifts
    # A loop and not copies of its body, which take twice as long to compile.
    with cgutils.for_range(b, LONG(2 * grid.layers)) as half:
        column, layer = b.udiv(half.index, LONG(grid.layers)), b.urem(half.index, LONG(grid.layers))
        planes = v.at(table, start, b.mul(half.index, LONG(16 * PLANE)))
        upper = v.at(picks, at, b.mul(column, LONG(16)), b.mul(layer, layer_apart))
        for first in range(0, len(offsets), RUNNING_SUMS):
            some = offsets[first : first + RUNNING_SUMS]
            sums = _two_cells(v, grid, planes, [upper, v.at(upper, below)], lookup, some)
            for (offset, twin), one in zip(product(some, range(2)), sums, strict=True):
                v.store(one, v.at(halves, b.mul(half.index, LONG(2 * grid.size)), twin * grid.size + offset))
    for offset, twin in product(offsets, range(2)):
        place, most = twin * grid.size + offset, v.constant(BYTE, np.where(grid.real[offset:][:WIDTH], 127, -128))
        sums = [v.load(v.at(halves, 2 * half * grid.size + place), WIDTH) for half in range(2 * grid.layers)]
        networks = (v.call("sadd.sat", *sums[layer :: grid.layers]) for layer in range(grid.layers))
        total = reduce(b.add, (v.widen(v.call("smin", network, most), SHORT) for network in networks))
        v.store(total, v.at(volume, to, place))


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
