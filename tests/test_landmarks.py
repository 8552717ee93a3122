import hashlib

import numpy as np
import pytest
import samples

from handid.capture.geometry import Pyramid
from handid.capture.landmarks import SAME_READING, HandSearch
from handid.capture.sample import Sample
from handid.runtime import Graph
from handid.training import hands


@pytest.fixture
def runs(monkeypatch):
    """Each graph that runs, with a hash of what it was shown."""
    seen, run = [], Graph.__call__

    def noted(graph, batch):
        seen.append((graph, hashlib.sha256(batch.tobytes()).digest()))
        return run(graph, batch)

    monkeypatch.setattr(Graph, "__call__", noted)
    return seen


def test_a_plain_hand_at_first_sight_is_where_a_close_reading_puts_it(recogniser):
    searches = [HandSearch(recogniser.finders.hands, Pyramid(hands.photograph(one, 0))) for one in range(6)]
    apart = [search.readings()[0].distance_to(plain) for search in searches if (plain := search.first_sight())]
    assert apart
    assert max(apart) < SAME_READING


def test_two_hands_are_never_taken_at_first_sight(recogniser):
    photo = np.hstack([hands.photograph(one, 0, size=(720, 720)) for one in (1, 2)])
    assert HandSearch(recogniser.finders.hands, Pyramid(photo)).first_sight() is None


@pytest.mark.parametrize(("back", "enrolling"), [(False, True), (True, False)])
def test_enrolments_and_doubtful_probes_are_read_closely_and_nothing_twice(recogniser, runs, back, enrolling):
    recogniser.examine("hand", Sample([samples.hand(3, back=back)]), enrolling=enrolling)
    assert recogniser.finders.hands.fine in dict(runs)
    assert len(set(runs)) == len(runs)
