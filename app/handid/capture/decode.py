"""Bytes to upright RGB pixels, decoding no more of a JPEG than is needed."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pi_heif
from PIL import Image, ImageOps

from handid.arrays import Array, Pixels
from handid.errors import TooLarge, UnreadableImage
from handid.limits import MAX_PIXELS
from handid.timing import stage

FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP")
LEAST_REDUCED_SIDE = 2500  # enough for nearly any hand, so that the file is not decoded again
TOO_MANY_PIXELS = f"The image has more than {MAX_PIXELS // 10**6} million pixels. Send a smaller one."

pi_heif.register_heif_opener()


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """The image with only its header read. A failure to decode it inside the block becomes our own error."""
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise TooLarge(TOO_MANY_PIXELS)
            yield image
    except (TooLarge, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise TooLarge(TOO_MANY_PIXELS) from error
    except Exception as error:  # each codec has its own way to reject a damaged file
        raise UnreadableImage(
            "The file is damaged or is not an image. Send a whole JPEG, PNG, WebP, HEIC, AVIF, TIFF or BMP file."
        ) from error


class Photo:
    """An image file whose pixels can be had at several sizes."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._decoded: Pixels | None = None
        with opened(data) as image:
            self.size = image.size
        self.long_side = max(self.size)

    def pixels(self, long_side: float = math.inf) -> Pixels:
        """The image with at least this long side, or at full size if it is smaller."""
        long_side = min(long_side, self.long_side)
        if self._decoded is None or max(self._decoded.shape[:2]) < long_side:
            with self._upright(long_side) as image:
                self._decoded = np.asarray(_as_rgb(image))
        return self._decoded

    def levels(self, long_side: float = math.inf) -> Array:
        """The grey values as the file has them, with all their bits."""
        with self._upright(min(long_side, self.long_side)) as image:
            return _levels(image if _is_deep(image) else _as_rgb(image).convert("F"))

    @contextmanager
    def _upright(self, long_side: float) -> Iterator[Image.Image]:
        with stage("decode"), opened(self._data) as image:
            image.draft(
                None,
                (
                    math.ceil(image.width * long_side / self.long_side),
                    math.ceil(image.height * long_side / self.long_side),
                ),
            )
            ImageOps.exif_transpose(image, in_place=True)
            factor = int(max(image.size) / max(long_side, LEAST_REDUCED_SIDE))
            yield _reduced(image, factor) if factor > 1 else image


def _reduced(image: Image.Image, factor: int) -> Image.Image:
    """Formats other than JPEG decode whole, but need not be converted and kept at that size."""
    if image.mode.startswith("I;"):
        return image.convert("I").reduce(factor)
    plain = image.mode in ("L", "LA", "RGB", "RGBA", "CMYK", "I", "F") and "transparency" not in image.info
    return (image if plain or _is_deep(image) else image.convert("RGBA")).reduce(factor)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _levels(image: Image.Image) -> Array:
    return np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0).clip(-1e12, 1e12)


def _as_rgb(image: Image.Image) -> Image.Image:
    if _is_deep(image):
        # `convert` would clip these to white. Cameras fill 10 to 16 of the bits, so the brightest pixel sets the scale.
        values = _levels(image).clip(0)
        image = Image.fromarray((values * (250 / max(values.max(), 1e-6)) + 0.5).astype(np.uint8))
    if image.has_transparency_data:
        # What lies under a transparent pixel is not part of the picture.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
