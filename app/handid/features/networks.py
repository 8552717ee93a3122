"""The networks' raw maps, and the whitening that turns them into words."""

from dataclasses import dataclass

import cv2
import numpy as np

from handid.arrays import Array
from handid.features.codes import STEP, pack

LOCAL_MEAN_STEPS = (7, 7)


@dataclass(frozen=True)
class Network:
    """How the output of one shipped graph becomes words."""

    name: str
    channels: int  # after whitening; 16 are taken at four neighbouring steps to fill a word
    centred_locally: bool

    def centred(self, maps: Array) -> Array:
        """Rectified features have a mean that follows the light and the camera, and would make all skin agree."""
        return maps - cv2.blur(maps, LOCAL_MEAN_STEPS, borderType=cv2.BORDER_REFLECT) if self.centred_locally else maps

    def words(self, whitened: Array) -> Array:
        packed = pack(whitened > 0)
        if self.channels == 64:
            return packed
        edged = cv2.copyMakeBorder(packed, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
        return cv2.merge([edged[:-1, :-1], edged[:-1, 1:], edged[1:, :-1], edged[1:, 1:]]).view(np.uint64)[..., 0]


PCANET = Network("pcanet", 16, centred_locally=False)
FKNET = Network("fknet", 64, centred_locally=True)


def whitening(vectors: Array, channels: int) -> Array:
    """The matrix that takes rows like these to their leading principal components, each of unit variance."""
    values, axes = np.linalg.eigh(np.cov(vectors, rowvar=False))
    leading = axes[:, ::-1][:, :channels]
    # An eigenvector's sign is arbitrary; fixing it makes fits repeatable.
    leading = leading * np.sign(leading[np.abs(leading).argmax(axis=0), np.arange(channels)])
    return (leading / np.sqrt(values[::-1][:channels].clip(1e-9))).astype(np.float32)  # type: ignore[no-any-return]


def steps_with_skin(valid: Array) -> tuple[slice, slice]:
    """The rows and columns of steps that hold any skin, in whole cells. The networks need not see the rest."""
    x, y, width, height = cv2.boundingRect(valid)
    cell = 2 * STEP

    def span(start: int, length: int) -> slice:
        return slice(start // cell * 2, max(-(-(start + length) // cell) * 2, start // cell * 2 + 2))

    return span(y, height), span(x, width)
