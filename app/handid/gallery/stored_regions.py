"""The stored form of a sample's regions, from which any later model can make a template. See docs/formats.md."""

import io
import json
import zipfile
from collections.abc import Sequence

import cv2
import numpy as np

from handid.capture.regions import Region, Shape

FORMAT_VERSION = 1
JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95]


def write(regions: Sequence[Region]) -> bytes:
    buffer, described = io.BytesIO(), []
    with zipfile.ZipFile(buffer, "w") as archive:
        for region in regions:
            archive.writestr(f"{region.name}.jpg", cv2.imencode(".jpg", region.pixels[..., ::-1], JPEG)[1].tobytes())
            mask = cv2.imencode(".png", region.mask * np.uint8(255), [cv2.IMWRITE_PNG_BILEVEL, 1])[1]
            archive.writestr(f"{region.name}-mask.png", mask.tobytes())
            described.append(
                {
                    "name": region.name,
                    "shape": [region.shape.width, region.shape.height, region.shape.margin],
                    "outline": region.outline.round(5).tolist(),
                    "resolution": round(region.resolution, 4),
                    "landmarks": region.landmarks.round(2).tolist(),
                }
            )
        archive.writestr(
            "regions.json", json.dumps({"format": FORMAT_VERSION, "regions": described}), zipfile.ZIP_DEFLATED
        )
    return buffer.getvalue()


def read(data: bytes) -> list[Region]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        listing = json.loads(archive.read("regions.json"))
        if listing["format"] != FORMAT_VERSION:
            raise ValueError(f"Regions of format {listing['format']} need a newer handid.")

        def image(name: str, mode: int) -> np.ndarray:
            return np.asarray(cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), mode))

        return [
            Region(
                one["name"],
                Shape(*one["shape"]),
                image(f"{one['name']}.jpg", cv2.IMREAD_COLOR_RGB),
                image(f"{one['name']}-mask.png", cv2.IMREAD_GRAYSCALE) // 255,
                np.array(one["outline"]),
                one["resolution"],
                np.array(one["landmarks"]).reshape(-1, 2),
            )
            for one in listing["regions"]
        ]
