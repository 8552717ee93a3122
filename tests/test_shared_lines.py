import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handid.features.shared_lines import REACH, SharedLines

WHOLE = np.s_[0:48, 0:48]
shifts = st.integers(-REACH, REACH)


@given(shifts, shifts, st.floats(0.5, 3), st.integers(0, 1), st.integers(0, 2**32))
def test_shared_lines_go_wherever_they_lie_and_a_hands_own_stay(down, right, strength, way, seed):
    *means, own = np.random.default_rng(seed).standard_normal((3, 48, 48, 16), np.float32)
    shared = np.roll(means[way], (down, right), (0, 1))
    left = SharedLines(np.array(means), 8).removed(own + strength * shared, WHOLE)[14:34, 14:34]
    assert abs((left * shared[14:34, 14:34]).mean()) < 0.45 * strength
    assert (left * own[14:34, 14:34]).mean() > 0.9


def test_an_empty_mean_takes_nothing():
    maps = np.random.default_rng(0).standard_normal((20, 30, 16), np.float32)
    np.testing.assert_array_equal(SharedLines(np.zeros((48, 48, 16)), 8).removed(maps, np.s_[4:24, 18:48]), maps)
