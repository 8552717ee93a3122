"""A 1,024-bit summary of where a region's lines run, for the search index.

It describes line strength by direction over a wide neighbourhood, so unlike the words it survives a shift of several
pixels and a few queries cover the kernel's reach.
"""

import numpy as np

from handid.arrays import Array
from handid.capture.directions import DIRECTIONS, direction_shares
from handid.capture.regions import Shape
from handid.capture.skin import blur

BITS = 1024
QUERY_STEP = 8  # working pixels


def short_codes(lines: Array, shape: Shape, reach: tuple[int, int] = (0, 0)) -> Array:
    """The codes of the core moved by up to `reach` query steps down and across; one row of bytes for each."""
    field = np.dstack([blur(share, 1.6) - blur(share, 3.2) for share in direction_shares(lines)]) > 0

    spacing = np.sqrt(shape.width * shape.height * DIRECTIONS / BITS)

    def places(side: int, far: int) -> Array:
        pixels = np.linspace(4, side - 8, int(side / spacing)) + QUERY_STEP * np.arange(-far, far + 1)[:, None]
        return ((shape.margin + pixels) / 4).round().astype(int).clip(0, (side + 2 * shape.margin) // 4 - 1)

    y, x = places(shape.height, reach[0]), places(shape.width, reach[1])
    bits = field[y[:, None, :, None], x[None, :, None, :]].reshape(len(y) * len(x), -1)
    return np.packbits(np.pad(bits, ((0, 0), (0, BITS - bits.shape[1]))), axis=1)
