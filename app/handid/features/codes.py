"""Binary code maps."""

from dataclasses import dataclass

import numpy as np

from handid.arrays import Array

STEP = 4  # working pixels between a probe's words
CELL = 2 * STEP  # working pixels that one word describes


@dataclass(frozen=True)
class CodeMap:
    """A region's words at every step, its margin included."""

    words: Array  # uint64, networks × rows × columns
    valid: Array  # bool, rows × columns
    margin: int  # steps from the edge of the map to the core

    def cells(self, rows: int, columns: int) -> tuple[Array, Array]:
        """The words that tile the core, and their validity: the part that is stored."""
        core = np.s_[..., self.margin : self.margin + 2 * rows : 2, self.margin : self.margin + 2 * columns : 2]
        return self.words[core].copy(), self.valid[core].copy()


def pack(bits: Array) -> Array:
    """One integer for each run of 16 or 64 truth values along the last axis."""
    return np.packbits(bits.ravel()).view(f"u{bits.shape[-1] // 8}").reshape(bits.shape[:-1])
