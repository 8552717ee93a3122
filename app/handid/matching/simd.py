"""Vector instructions for Numba functions, as LLVM's portable vector types.

Left to vectorise plain loops, the compiler gives code that is several times as slow. Nothing here checks bounds.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BIT, BYTE, SHORT, INT, LONG = map(ir.IntType, (1, 8, 16, 32, 64))


class Vectors:
    """An IR builder's operations on vectors of integers."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.builder = builder
        self.has_avx2 = "+avx2" in context.codegen().magic_tuple()[2]

    def at(self, pointer: Any, *offsets: Any) -> Any:
        for offset in offsets:
            pointer = self.builder.gep(pointer, [LONG(offset) if isinstance(offset, int) else offset])
        return pointer

    def load(self, pointer: Any, count: int) -> Any:
        vector = ir.VectorType(pointer.type.pointee, count)
        return self.builder.load(self.builder.bitcast(pointer, vector.as_pointer()), align=1)

    def store(self, vector: Any, pointer: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(pointer, vector.type.as_pointer()), align=1)

    def constant(self, element: Any, values: Iterable[int]) -> Any:
        listed = list(map(int, values))
        return ir.VectorType(element, len(listed))(listed)

    def picked(self, places: Iterable[int], first: Any, second: Any = None) -> Any:
        """The elements at these places of the first vector and, counting on, of the second."""
        return self.builder.shuffle_vector(first, second or first, self.constant(INT, places))

    def repeat(self, scalar: Any, count: int) -> Any:
        return self.picked([0] * count, self.builder.insert_element(self.constant(scalar.type, [0]), scalar, INT(0)))

    def widen(self, vector: Any, element: Any) -> Any:
        return self.builder.sext(vector, ir.VectorType(element, vector.type.count))

    def call(self, operation: str, *vectors: Any) -> Any:
        kind = vectors[0].type
        signature = ir.FunctionType(kind.element if "reduce" in operation else kind, [kind] * len(vectors))
        name = f"llvm.{operation}" + f".v{kind.count}i{kind.element.width}" * (not operation.startswith("x86"))
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), vectors)


@intrinsic  # type: ignore[untyped-decorator]
def popcount(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])
