"""The inner steps of the kernel as vector instructions, for Numba functions to call.

They are written in LLVM's portable vector types: left to vectorise plain loops, the compiler gives code that is three
times as slow. Nothing here checks bounds. Numba's cache does not notice changes to this file; touch kernel.py.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 32  # integers in a vector
SPAN = 4 * WIDTH  # shifts that one call handles
NO_SKIN = 0x80  # in place of a probe's nibble; it agrees with nothing
PLANE = 1472  # bytes from one nibble plane of a table to the next; a constant keeps addresses out of registers
# For each stored nibble, the bits beyond chance in which each probe nibble agrees with it. Zeros follow, for no skin.
AGREEMENT = np.pad(
    2 - np.bitwise_count(np.arange(16)[:, None] ^ np.arange(WIDTH) % 16).astype(np.int8), [(0, 16), (0, 0)]
)
BYTE, SHORT, INT = ir.IntType(8), ir.IntType(16), ir.IntType(32)


class Vectors:
    """An IR builder's operations on vectors of WIDTH integers."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.builder = builder
        self._has_avx2 = "+avx2" in context.codegen().magic_tuple()[2]

    def _address(self, pointer: Any, *offsets: Any) -> Any:
        vector = ir.VectorType(pointer.type.pointee, WIDTH)
        for offset in offsets:
            pointer = self.builder.gep(pointer, [offset])
        return self.builder.bitcast(pointer, vector.as_pointer())

    def load(self, pointer: Any, *offsets: Any) -> Any:
        return self.builder.load(self._address(pointer, *offsets), align=1)

    def store(self, vector: Any, pointer: Any, *offsets: Any) -> None:
        self.builder.store(vector, self._address(pointer, *offsets), align=1)

    def repeat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(ir.VectorType(scalar.type, WIDTH)(None), scalar, INT(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(INT, WIDTH)(None))

    def widen(self, vector: Any, element: Any) -> Any:
        return self.builder.sext(vector, ir.VectorType(element, WIDTH))

    def call(self, operation: str, *vectors: Any) -> Any:
        kind = vectors[0].type
        signature = ir.FunctionType(kind.element if "reduce" in operation else kind, [kind] * len(vectors))
        name = f"llvm.{operation}.v{kind.count}i{kind.element.width}"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), vectors)

    def agreement(self, nibbles: Any, stored: Any, valid: Any, rows: Any) -> Any:
        """2 − popcount(nibbles ^ stored), or 0 without skin. AVX2 has no vector popcount, but can look that up."""
        b = self.builder
        if self._has_avx2:
            signature = ir.FunctionType(nibbles.type, [nibbles.type] * 2)
            shuffle = cgutils.get_or_insert_function(b.module, signature, "llvm.x86.avx2.pshuf.b")
            return b.call(shuffle, [self.load(rows, b.mul(stored, stored.type(WIDTH))), nibbles])
        differing, zero = self.call("ctpop", b.xor(nibbles, self.repeat(b.trunc(stored, BYTE)))), self.repeat(BYTE(0))
        skin = b.and_(b.icmp_signed(">=", nibbles, zero), self.repeat(valid))
        return b.select(skin, b.sub(self.repeat(BYTE(2)), differing), zero)


def _step(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits IR callable from Numba with one tuple of arguments. Arrays arrive as pointers."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True)
            ]
            return emit(Vectors(context, builder), *values)

        return intrinsic(lambda typing_context, arguments: (result(arguments), generate))

    return decorate


@_step(types.void)
def add_words(v: Vectors, totals: Any, to: Any, table: Any, start: Any, below: Any, lookup: Any, *cells: Any) -> None:
    """Add the agreement of two stored cells, one below the other, each given as its word and whether it is valid."""
    b, offsets = v.builder, [start.type(offset) for offset in range(0, SPAN, WIDTH)]
    sums = [v.repeat(BYTE(0)) for _ in offsets]
    for met, word, valid in ((start, *cells[:2]), (b.add(start, below), *cells[2:])):
        rows = b.gep(lookup, [b.select(valid, start.type(0), start.type(16 * WIDTH))])
        for place in range(16):
            stored = b.and_(b.lshr(word, word.type(4 * place)), word.type(15))
            for part, offset in enumerate(offsets):
                probe = v.load(table, met, start.type(place * PLANE), offset)
                sums[part] = b.add(sums[part], v.agreement(probe, stored, valid, rows))
    for agreement, offset in zip(sums, offsets, strict=True):
        v.store(b.add(v.load(totals, to, offset), v.widen(agreement, SHORT)), totals, to, offset)


@_step(types.int32)
def sum_of_squares(v: Vectors, values: Any, at: Any, floor: Any, start: Any) -> Any:
    """The sum of the squares of those values that stand for a real shift."""
    b, total = v.builder, None
    for offset in map(at.type, range(0, SPAN, WIDTH)):
        real = b.icmp_signed("==", v.load(floor, start, offset), v.repeat(SHORT(0)))
        value = v.widen(b.select(real, v.load(values, at, offset), v.repeat(SHORT(0))), INT)
        # Adding neighbours first lets the compiler use one multiply-and-add.
        squares, half = b.mul(value, value), ir.VectorType(INT, WIDTH // 2)
        pairs = b.add(*(b.shuffle_vector(squares, squares, half(list(range(odd, WIDTH, 2)))) for odd in (0, 1)))
        total = pairs if total is None else b.add(total, pairs)
    return v.call("vector.reduce.add", total)


@_step(types.void)
def best_of_three(v: Vectors, out: Any, to: Any, values: Any, at: Any, apart: Any, toll: Any, adding: Any) -> None:
    """The largest of each value and, less the toll, its neighbours on either side; added to `out`, or put there."""
    b = v.builder
    for offset in map(at.type, range(0, SPAN, WIDTH)):
        neighbour = v.call("smax", v.load(values, at, offset, apart), v.load(values, at, offset, b.neg(apart)))
        best = v.call("smax", v.load(values, at, offset), v.call("ssub.sat", neighbour, v.repeat(b.trunc(toll, SHORT))))
        v.store(b.select(adding, v.call("sadd.sat", v.load(out, to, offset), best), best), out, to, offset)


@intrinsic  # type: ignore[untyped-decorator]
def popcount(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])
