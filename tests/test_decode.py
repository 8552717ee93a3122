import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from handid.capture.decode import Photo
from handid.errors import ImageRefused, TooLarge, UnreadableImage

pytestmark = pytest.mark.filterwarnings("ignore:::PIL")
CLEAN = Image.open(io.BytesIO(samples.hand(1)))


def close_to(data, expected, tolerance=4):
    return np.abs(Photo(data).pixels().astype(int) - np.asarray(expected.convert("RGB"))).mean() < tolerance


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *((format, "RGB") for format in ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP")),
        *(("JPEG", "CMYK"), ("TIFF", "CMYK"), ("PNG", "RGBA"), ("PNG", "LA"), ("PNG", "P"), ("JPEG", "L")),
    ],
)
def test_formats_and_modes(format, mode):
    assert close_to(samples.saved(CLEAN.convert(mode), format), CLEAN.convert(mode))


def test_heic():
    assert close_to((Path(__file__).parent / "fixtures" / "generated-hand.heic").read_bytes(), CLEAN)


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_deep_grey_is_scaled_and_not_clipped(format, bits):
    grey = np.asarray(CLEAN.convert("L"))
    deep = samples.saved(Image.fromarray(grey.astype(np.uint16) << (bits - 8)), format)
    np.testing.assert_allclose(Photo(deep).pixels()[..., 0], grey * (250 / grey.max()), atol=1)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_orientation(format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert close_to(samples.saved(CLEAN.transpose(Image.Transpose.ROTATE_90), format, exif=exif), CLEAN)


def test_what_is_transparent_is_not_seen():
    hidden = CLEAN.convert("RGBA")
    hidden.putalpha(0)
    assert (Photo(samples.saved(hidden, "PNG")).pixels() == 255).all()


def test_a_50_megapixel_jpeg_is_decoded_small():
    assert Photo(samples.saved(Image.new("RGB", (8192, 6144)), "JPEG")).pixels(500).shape == (768, 1024, 3)


@pytest.mark.parametrize("side", [7300, 12_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    small = samples.palm(1)
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    with pytest.raises(TooLarge):
        Photo(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


@pytest.mark.parametrize("data", [b"", b"text", samples.hand(1)[:9000], samples.saved(CLEAN, "GIF")], ids=len)
def test_broken_files(data):
    with pytest.raises(UnreadableImage):
        Photo(data).pixels()


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "BMP"]), st.integers(0, 200), st.binary(min_size=1, max_size=6))
def test_damage_gives_pixels_or_a_refusal(format, at, junk):
    whole = samples.saved(CLEAN.resize((40, 30)), format)
    try:
        assert Photo(whole[:at] + junk + whole[at + len(junk) :]).pixels().shape[2] == 3
    except ImageRefused as refusal:
        assert refusal.status in (413, 415)


@pytest.mark.parametrize("mode", ["1", "P", "L", "LA", "RGB", "RGBA", "CMYK", "I;16", "F"])
def test_a_large_file_is_reduced_to_the_same_picture(mode):
    image = Image.linear_gradient("L").resize((5200, 40)).point(lambda level: level * 250 // 255).convert(mode)
    image.save(buffer := io.BytesIO(), "TIFF")
    small, whole = Photo(buffer.getvalue()).pixels(700), Photo(buffer.getvalue()).pixels()
    assert small.shape == (20, 2600, 3)
    assert np.abs(small.mean(axis=(1, 2)) - whole.reshape(20, -1).mean(axis=1)).max() < 5
