"""What the service saw in an image, for /inspect and for explaining a match."""

import base64
from typing import Any

import cv2

from handid.arrays import Pixels
from handid.capture.quality import refuse_a_back
from handid.capture.regions import Region
from handid.capture.sample import Sample
from handid.matching.matcher import Comparison
from handid.names import Kind
from handid.pipeline.recogniser import LEAST_QUALITY_TO_ENROLL, LEAST_QUALITY_TO_MATCH
from handid.service.context import Context


def data_url(pixels: Pixels) -> str:
    png = cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1]
    return f"data:image/png;base64,{base64.b64encode(png.tobytes()).decode()}"


def _region(region: Region, pictures: bool) -> dict[str, Any]:
    core = region.shape.core
    dimmed = region.colour[core] >> 2 * (1 - region.skin.valid[core])[..., None]
    return {
        "name": region.name,
        "outline": region.outline.round(4).tolist(),
        "usable": round(float(region.skin.valid[core].mean()), 3),
        "image": data_url(dimmed) if pictures else None,
    }


def inspect(context: Context, *, sample: Sample, kind: Kind, pictures: bool) -> dict[str, Any]:
    capture, quality = context.recogniser.examine(kind, sample, enrolling=False)
    refuse_a_back(capture)
    return {
        **quality.described(),
        "good_to_enroll": quality.value >= LEAST_QUALITY_TO_ENROLL,
        "good_to_match": quality.value >= LEAST_QUALITY_TO_MATCH,
        "regions": [_region(region, pictures) for region in capture.regions],
        "views": {name: data_url(view) for name, view in capture.views().items()} if pictures else {},
    }


def agreement(comparison: Comparison) -> list[dict[str, Any]]:
    """For each region of the probe, where the stored sample's blocks landed in it and how well they agreed."""
    regions = []
    for region, (words, valid) in zip(comparison.reading, comparison.templates.regions, strict=True):
        alignment, shape = region.shifted.align(words[comparison.row], valid[comparison.row]), region.part.shape
        places = (alignment.centres + alignment.shifts) / (shape.width, shape.height)
        lines = (170 + 40 * region.lines[shape.core]).astype("uint8") * region.valid[shape.core]
        blocks = [
            {"x": x, "y": y, "agreement": agreed}
            for (x, y), agreed in zip(places.round(3).tolist(), alignment.agreement.round(2).tolist(), strict=True)
        ]
        regions.append({"name": region.part.name, "image": data_url(lines), "blocks": blocks})
    return regions
