from concurrent.futures import ThreadPoolExecutor

import pytest

from handid.errors import Unavailable
from handid.gallery.follower import Follower
from handid.gallery.store import advance
from handid.service.context import find_gallery, open_context
from handid.settings import load_settings


@pytest.fixture
def followed(tmp_path, database_url):
    """A follower that has reached revision 5, and a way to move its gallery."""
    with open_context(load_settings(data_dir=tmp_path, database_url=database_url)) as context:

        def move(steps):
            with context.engine.begin() as connection:
                gallery = find_gallery(connection, "default").id
                advance(connection, gallery, steps)
            return gallery

        follower = Follower(context.engine, move(5))
        assert span(follower, 5) == (0, 5)
        yield follower, move


def span(follower, revision):
    with follower.changes(revision) as changes:
        return changes and (changes.since, changes.latest)


def test_a_request_from_before_a_change_does_not_wait_for_it(followed):
    follower, move = followed
    move(1)
    with ThreadPoolExecutor() as pool, follower.changes(6):
        assert [pool.submit(span, follower, revision).result(timeout=10) for revision in (4, 5)] == [None, None]


def test_a_restored_database_is_read_afresh(followed):
    follower, move = followed
    move(-2)
    assert span(follower, 3) == (0, 3)


def test_a_database_that_lags_is_refused_and_a_failed_step_is_taken_again(followed):
    follower, move = followed
    with pytest.raises(Unavailable):
        span(follower, 6)
    move(1)
    with pytest.raises(MemoryError), follower.changes(6):
        raise MemoryError
    assert span(follower, 6) == (5, 6)
