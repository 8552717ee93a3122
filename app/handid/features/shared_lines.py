"""Takes out of a region's map the lines that all hands share, which make strangers agree.

How strongly they show, and just where, differs between cameras and people, and subtracting the mean map would leave
that difference in. So the mean map is cut into overlapping pieces, and each is moved and scaled to fit before it is
taken off.
"""

import numpy as np

from handid.arrays import Array
from handid.compiling import compiled_loosely

SPACING = 4  # steps between pieces; each is twice as wide
REACH = 4  # steps that a piece may move
DAMPING = 0.1  # of the mean piece's energy; keeps a piece that is mostly noise from being scaled up


class SharedLines:
    def __init__(self, mean_maps: Array, margin: int) -> None:
        """`mean_maps` are whitened, rows × columns × channels, with `margin` steps on each side of the core.

        Of several, stacked, each place takes the one that fits it best.
        """
        mean_maps, side = np.array(mean_maps, np.float32, ndmin=4), 2 * SPACING
        self._border = SPACING // 2 + REACH
        padded = np.pad(mean_maps, [(0, 0), *[(self._border, self._border)] * 2, (0, 0)])
        self._shape = padded.shape[1:]
        rows, columns = (range(margin, steps - margin, SPACING) for steps in mean_maps.shape[1:3])
        self._corners = np.array([(y + REACH, x + REACH) for y in rows for x in columns])
        taper = np.hanning(side + 2)[1:-1].astype(np.float32)
        pieces = np.array([padded[:, y : y + side, x : x + side] for y, x in self._corners])
        pieces = (pieces * np.outer(taper, taper)[..., None]).reshape(*pieces.shape[:3], -1)
        energies = (pieces**2).sum(axis=(2, 3), keepdims=True)
        self._pieces = pieces / np.sqrt(energies + DAMPING * energies.mean() + 1e-9)

    def removed(self, maps: Array, window: tuple[slice, slice]) -> Array:
        """`maps` cover this window of the region."""
        padded = np.zeros(self._shape, np.float32)
        inside = padded[self._border :, self._border :][window]
        inside[:] = maps
        _take_off(padded.reshape(len(padded), -1), self._pieces, self._corners, self._shape[2])
        return inside


@compiled_loosely
def _take_off(maps: Array, pieces: Array, corners: Array, channels: int) -> None:
    """Each row holds its steps' channels one after another."""
    places, ways, height, width = pieces.shape
    for number in range(places):
        top, left = corners[number]
        best, best_way, best_y, best_x = np.float32(0), 0, top, left * channels
        for way in range(ways):
            piece = pieces[number, way]
            for y in range(top - REACH, top + REACH + 1):
                for x in range((left - REACH) * channels, (left + REACH + 1) * channels, channels):
                    fit = np.float32(0)
                    for row in range(height):
                        met = maps[y + row, x:]
                        for place in range(width):
                            fit += piece[row, place] * met[place]
                    if fit > best:
                        best, best_way, best_y, best_x = fit, way, y, x
        for row in range(height):
            met = maps[best_y + row, best_x:]
            for place in range(width):
                met[place] -= best * pieces[number, best_way, row, place]
