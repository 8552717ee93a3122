"""The smooth warp that a match's blocks suggest, so that the probe can be cut again to fit."""

import cv2
import numpy as np

from handid.arrays import Array
from handid.capture.geometry import grid
from handid.capture.regions import Shape
from handid.matching.elastic import Alignment

GRID = 16  # working pixels; also how far one block's opinion carries
CHANCE_AGREEMENT = 0.1


def source_places(alignment: Alignment, shape: Shape) -> Array:
    """For each pixel of the stored region, margin included, the (x, y) in the probe that shows the same skin."""
    width, height = shape.padded
    weights = np.maximum(alignment.agreement - CHANCE_AGREEMENT, 1e-3) ** 2
    centres = alignment.centres + shape.margin
    nodes = (grid(height // GRID, width // GRID).reshape(-1, 2) + 0.5) * GRID - 0.5

    def affine_terms(points: Array) -> Array:
        return np.c_[(points - np.array(shape.padded) / 2) / 64, np.ones(len(points))]  # type: ignore[no-any-return]

    terms = affine_terms(centres)
    weighted = terms.T * weights
    trend = np.linalg.solve(weighted @ terms + 1e-3 * weights.sum() * np.eye(3), weighted @ alignment.shifts)
    nearness = np.exp(-((nodes[:, None] - centres) ** 2).sum(axis=2) / (2 * GRID**2)) * weights
    local = nearness @ (alignment.shifts - terms @ trend) / (nearness.sum(axis=1, keepdims=True) + weights.mean() / 2)
    shifts = (affine_terms(nodes) @ trend + local).reshape(height // GRID, width // GRID, 2).astype(np.float32)
    return cv2.resize(shifts, shape.padded) + grid(height, width)  # type: ignore[no-any-return]
