"""Takes out of a region's map the lines that all hands share, which make strangers agree.

How strongly they show, and just where, differs between cameras and people, and subtracting the mean map would leave
that difference in. So the mean map is cut into overlapping pieces, and each is moved and scaled to fit before it is
taken off.
"""

import numpy as np

from handid.arrays import Array
from handid.compiling import compiled_loosely

SPACING = 4  # steps between pieces; each is twice as wide
REACH = 4  # steps that a piece may move; the places along an axis must come in threes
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
    strip = np.empty((height + 2 * REACH) * width, np.float32)
    for number in range(places):
        top, left = corners[number]
        best, best_way, best_y, best_x = np.float32(0), 0, top, left * channels
        for x in range((left - REACH) * channels, (left + REACH + 1) * channels, channels):
            # Copied row after row, what a piece meets at any height lies in one run.
            for row in range(height + 2 * REACH):
                met, copy = maps[top - REACH + row, x:], strip[row * width :]
                for place in range(width):
                    copy[place] = met[place]
            for way in range(ways):
                for down in range(0, 2 * REACH + 1, 3):
                    for lower, fit in enumerate(_three_fits(pieces[number, way].ravel(), strip[down * width :], width)):
                        if fit > best:
                            best, best_way, best_y, best_x = fit, way, top - REACH + down + lower, x
        for row in range(height):
            met = maps[best_y + row, best_x:]
            for place in range(width):
                met[place] -= best * pieces[number, best_way, row, place]


@compiled_loosely
def _three_fits(piece: Array, strip: Array, width: int) -> tuple[np.float32, np.float32, np.float32]:
    """At the top of the strip, and one and two rows down. Taken together, they read the piece only once."""
    middle, bottom = strip[width:], strip[2 * width :]
    first = second = third = np.float32(0)
    for place in range(len(piece)):
        first += piece[place] * strip[place]
        second += piece[place] * middle[place]
        third += piece[place] * bottom[place]
    return first, second, third
