import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import roc_curve, top_k_accuracy_score

from handid.evaluation import metrics
from handid.evaluation.datasets import Entry
from handid.evaluation.figures import Pairs
from handid.evaluation.protocols import Trial, splits

tied_scores = st.lists(st.integers(0, 8), min_size=1, max_size=40).map(
    lambda scores: np.sort(scores).astype(np.float32)
)


@given(tied_scores, tied_scores, st.floats(0, 1), st.integers(0, 99))
def test_eer_and_gar_agree_with_scikit_learn(genuine, impostor, rate, seed):
    weights = np.random.default_rng(seed).integers(1, 4, len(genuine) + len(impostor)) if seed % 2 else None
    labels = np.r_[np.ones_like(genuine), np.zeros_like(impostor)]
    far, gar, _ = roc_curve(labels, np.r_[genuine, impostor], sample_weight=weights, drop_intermediate=False)
    roc = metrics.Roc.of(genuine, impostor, *([] if weights is None else np.split(weights, [len(genuine)])))
    assert roc.gar_at(rate) == pytest.approx(gar[far <= rate].max())
    assert roc.eer == pytest.approx(brentq(lambda at: np.interp(at, far, gar) - (1 - at), -1e-9, 1), abs=1e-6)


def trial(scores):
    return Trial(np.array(scores, np.float32), *(np.arange(size).astype(str) for size in np.shape(scores)))


@given(st.integers(0, 999))
def test_cmc_agrees_with_scikit_learn(seed):
    scores = np.random.default_rng(seed).normal(np.eye(9)).astype(np.float32)
    expected = [top_k_accuracy_score(np.arange(9), scores, k=k) for k in range(1, 6)]
    assert metrics.cmc(Pairs(trial(scores)).ranks, 5) == pytest.approx(expected)


def test_ties_and_refusals_count_against():
    figures = Pairs(trial([[5, 5, 0, 0], [-np.inf] * 4, [0, 0, 9, 0], [0, 0, 0, 9]])).headline()
    assert figures["rank1"] == 0.5
    assert figures["eer"] == 0.25
    assert set(figures["gar_at_far"].values()) == {None}


def test_nothing_but_refusals():
    assert Pairs(trial(np.full((3, 3), -np.inf))).details()["d_prime"] is None
    assert Pairs(trial(np.full((3, 3), -np.inf))).roc.eer == 1


def test_open_set_rates():
    mates, strangers = np.array([9, 8, 3, 1]), np.array([0, 2, 2, 5])
    assert [metrics.fnir_at_fpir(mates, strangers, rate) for rate in (0.1, 0.25)] == [0.5, 0.25]


def test_figures_of_two_known_normals():
    pairs = Pairs(trial(np.random.default_rng(0).normal(3 * np.eye(1000))))
    details = pairs.details()
    assert details["d_prime"] == pytest.approx(3, abs=0.1)
    low, high = details["confidence_95"]["eer"]
    assert low < 0.0668 < high < low + 0.03
    assert pairs.headline()["gar_at_far"]["1e-5"] is not None
    assert pairs.headline()["gar_at_far"]["1e-6"] is None


def entries(sessions):
    return [Entry(f"{one}/{n}", f"{one:02}", session, ()) for one in range(8) for n, session in enumerate(sessions)]


@pytest.mark.parametrize(
    ("sessions", "protocol", "enrolled", "probes"),
    [
        ("1122", "one-shot", "0", "23"),
        ("1111", "one-shot", "0", "123"),
        ("1122", "n-shot", "01", "23"),
        ("111", "n-shot", "01", "2"),
    ],
)
def test_who_is_enrolled_and_who_probes(sessions, protocol, enrolled, probes):
    (split,) = splits(entries(sessions), protocol, 3)
    assert [
        "".join(one.name[-1] for one in side if one.identity == "00") for side in (split.enrolled, split.probes)
    ] == [enrolled, probes]


def test_all_pairs_counts_each_once():
    pairs = Pairs(splits(entries("111"), "all-pairs", 1)[0].trial(np.ones((24, 24), np.float32)))
    assert (len(pairs.genuine), len(pairs.impostor)) == (8 * 3, 24 * 23 // 2 - 8 * 3)


def test_the_papers_folds_keep_identities_apart():
    folds = splits(entries("111111"), "5x2-fold", 1)
    assert len(folds) == 10
    for fold in folds:
        assert not {one.identity for one in fold.training} & {one.identity for one in fold.probes}
        assert fold.trial(np.ones((24, 24), np.float32)).scores.shape == (4 * 2, 4)
