"""Quick checks on part of each real set. docs/accuracy.md has the full figures."""

import numpy as np
import pytest
from test_benchmark import run

from handid.capture import photometric


@pytest.mark.parametrize(
    ("name", "kind", "identities", "most_missed"),
    [("hands-free", "hand", 131, 0.02), ("hands-pegged", "hand", 110, 0.02), ("palm-roi", "palm", 150, 0.02),
     ("knuckle-roi", "knuckle", 40, 0.06), ("backs-free", "hand_back", 40, 0.03)],
)  # fmt: skip
def test_the_defaults_name_people_and_no_strangers(recogniser, real_data, name, kind, identities, most_missed):
    identify = run(recogniser, real_data / name, kind=kind, identities=identities)["at_service_thresholds"]["identify"]
    assert identify["false_negative"] <= most_missed
    assert identify["false_positive"] == 0


def test_3d_knuckles_rank_first(recogniser, real_data):
    """Their calibration rests on eight fingers and is cautious, so the default threshold misses nearly a quarter."""
    figures = run(recogniser, real_data / "knuckle-3d", kind="knuckle_3d")
    assert figures["rank1"] >= 0.979
    assert figures["at_service_thresholds"]["identify"]["false_negative"] <= 0.25
    assert figures["at_service_thresholds"]["identify"]["false_positive"] == 0


def test_the_papers_segmentation(recogniser, real_data):
    figures = run(recogniser, real_data / "hands-pegged", method=["bocv"], segmentation="contour")
    assert len(figures["refused"]) <= 0.03 * (110 + figures["genuine_pairs"])


def test_normals_of_a_shiny_ball(real_data):
    ball = np.load(real_data / "photometric-ball.npz")
    inside = ball["mask"] > 0
    normals = photometric.solve_normals(ball["images"][:, inside] / ball["images"].max(), ball["lights"])
    assert np.degrees(np.arccos((normals * ball["normals"][inside]).sum(axis=1).clip(-1, 1))).mean() < 3
