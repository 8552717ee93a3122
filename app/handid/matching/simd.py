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
DIFFERING_BITS = np.bitwise_count(np.arange(16)[:, None] ^ np.arange(WIDTH) % 16)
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
        name = f"llvm.{operation}.v{WIDTH}i{kind.element.width}"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), vectors)

    def differing_bits(self, nibbles: Any, stored: Any, lookup: Any) -> Any:
        """popcount(nibbles ^ stored). AVX2 has no vector popcount, but looks the answers up in one instruction."""
        if not self._has_avx2:
            return self.call("ctpop", self.builder.xor(nibbles, self.repeat(self.builder.trunc(stored, BYTE))))
        signature = ir.FunctionType(nibbles.type, [nibbles.type] * 2)
        shuffle = cgutils.get_or_insert_function(self.builder.module, signature, "llvm.x86.avx2.pshuf.b")
        return self.builder.call(shuffle, [self.load(lookup, self.builder.mul(stored, stored.type(WIDTH))), nibbles])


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
def add_word(
    v: Vectors, totals: Any, to: Any, table: Any, start: Any, mask: Any, plane: Any, word: Any, lookup: Any
) -> None:
    """totals += (32 − the bits in which `word` differs from the table's 16 nibble planes), where the mask is set."""
    b, offsets = v.builder, [start.type(offset) for offset in range(0, SPAN, WIDTH)]
    agreeing = [v.repeat(BYTE(32)) for _ in offsets]
    for place in range(16):
        stored = b.and_(b.lshr(word, word.type(4 * place)), word.type(15))
        for part, offset in enumerate(offsets):
            probe = v.load(table, start, b.mul(plane, plane.type(place)), offset)
            agreeing[part] = b.sub(agreeing[part], v.differing_bits(probe, stored, lookup))
    for agreement, offset in zip(agreeing, offsets, strict=True):
        masked = v.widen(b.and_(agreement, v.load(table, mask, offset)), SHORT)
        v.store(b.add(v.load(totals, to, offset), masked), totals, to, offset)


@_step(types.int32)
def sum_of_squares(v: Vectors, values: Any, at: Any, floor: Any, start: Any) -> Any:
    """The sum of the squares of those values that stand for a real shift."""
    b, total = v.builder, v.repeat(INT(0))
    for offset in map(at.type, range(0, SPAN, WIDTH)):
        real = b.icmp_signed("==", v.load(floor, start, offset), v.repeat(SHORT(0)))
        value = v.widen(b.select(real, v.load(values, at, offset), v.repeat(SHORT(0))), INT)
        total = b.add(total, b.mul(value, value))
    return v.call("vector.reduce.add", total)


@_step(types.void)
def best_of_three(v: Vectors, out: Any, to: Any, values: Any, at: Any, apart: Any, toll: Any, adding: Any) -> None:
    """The largest of each value and, less the toll, its neighbours on either side; added to `out`, or put there."""
    b = v.builder
    for offset in map(at.type, range(0, SPAN, WIDTH)):
        neighbour = v.call("smax", v.load(values, at, offset, apart), v.load(values, at, offset, b.neg(apart)))
        best = v.call("smax", v.load(values, at, offset), v.call("ssub.sat", neighbour, v.repeat(b.trunc(toll, SHORT))))
        v.store(b.select(adding, v.call("sadd.sat", v.load(out, to, offset), best), best), out, to, offset)
