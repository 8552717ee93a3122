"""Tells a palm from the back of a hand by its lines, where the landmark model is easily fooled by light."""

import io
from functools import cache

import numpy as np

from handid.arrays import Array
from handid.capture.directions import DIRECTIONS, direction_shares
from handid.capture.hand_model import Hand
from handid.capture.regions import Region
from handid.shipped import shipped

BOUNDARY, STEEPNESS = 0.08, 14


def line_pattern(palm: Region) -> Array:
    """Line directions on an 8×8 grid, as a unit vector."""
    shares = direction_shares(palm.skin.lines[palm.shape.core])
    pattern = shares.reshape(DIRECTIONS, 8, 4, 8, 4).mean(axis=(2, 4)).ravel()
    return pattern / (np.linalg.norm(pattern) + 1e-6)  # type: ignore[no-any-return]


@cache
def _palms_less_backs() -> Array:
    return np.load(io.BytesIO(shipped("palm_pattern.npy")))  # type: ignore[no-any-return]


def palm_odds(hand: Hand, palm: Region) -> float:
    """The log odds that this is a palm, read the right way round."""
    chance = np.clip(hand.palm_chance, 0.1, 0.9)
    # Motion blur can make a palm look like a back, so its lines alone never overrule a confident model.
    by_lines = max(STEEPNESS * (line_pattern(palm) @ _palms_less_backs() - BOUNDARY), -2)
    return float(by_lines + np.log(chance / (1 - chance)))
