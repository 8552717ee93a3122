import numpy as np
import samples
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import minimum_filter

from handid.capture.regions import KNUCKLE, PALM
from handid.capture.sample import Sample
from handid.features.short_code import BITS, Query, arranged, short_code
from handid.gallery.shortlist import Shortlist, distances

shapes = st.sampled_from([(PALM, (7, 7)), (KNUCKLE, (7, 15)), (KNUCKLE, (5, 9))])


def random_codes(count, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, BITS // 8), dtype=np.uint8)


def query_for(code):
    return Query(code[None, : BITS // 16], np.tile(code.view(np.uint64)[:, None, None], (1, 3, 3)))


@given(shapes, st.integers(0, 2**32))
def test_a_stored_code_arranged_is_the_middle_of_its_own_query(layout, seed):
    (shape, reach), rng = layout, np.random.default_rng(seed)
    lines = rng.standard_normal(shape.padded[::-1], np.float32)
    stored = np.frombuffer(short_code(lines, shape), np.uint8)[None]
    code, query = arranged(stored, shape), Query.of(lines, shape, reach)
    assert np.bitwise_count(code).sum() == np.bitwise_count(stored).sum()
    assert (query.rough[len(query.rough) // 2] == code[0, : BITS // 16]).all()
    assert distances(query.fine, code.view(np.uint64)) == 0


@given(st.integers(3, 11), st.integers(3, 21), st.integers(0, 2**32))
def test_distances_equal_plain_numpy(rows, lanes, seed):
    fine = np.random.default_rng(seed).integers(2**64, size=(16, rows, lanes), dtype=np.uint64)
    codes = random_codes(3, seed).view(np.uint64)
    quadrants = np.bitwise_count(codes[..., None] ^ fine.reshape(16, -1)).reshape(3, 2, 4, 2, -1).sum(axis=(1, 3))
    across = minimum_filter(quadrants, (1, 1, 3))[..., 1:-1]
    best = np.minimum.reduce([across[..., : -2 * lanes], across[..., lanes:-lanes], across[..., 2 * lanes :]])
    assert distances(fine, codes).tolist() == best.sum(axis=1).min(axis=1).tolist()


@given(st.lists(st.tuples(st.integers(1, 40), st.sets(st.integers(0, 200))), min_size=1, max_size=12))
def test_the_shortlist_finds_what_it_holds_and_nothing_removed(steps):
    codes, shortlist, held, added = random_codes(500), Shortlist("cpu"), set(), 0
    for count, removed in steps:
        keys = np.arange(added, added := added + count)
        shortlist = shortlist.adding(keys, codes[keys]).removing(np.array(list(removed), int))
        held = (held | set(keys)) - removed
    assert shortlist.keys().tolist() == sorted(held)
    for key in range(0, added * bool(held), 7):
        found, _ = shortlist.nearest(query_for(codes[key]), 5)
        assert set(found) <= held
        assert (found[0] == key) == (key in held)


def test_a_moved_palm_is_found_among_many(recogniser):
    def lines(person, shot):
        return recogniser.accept("palm", Sample([samples.palm(person, shot)]), enrolling=False)[0].regions[0].skin.lines

    codes, places = random_codes(70_000), [3, 20_000, 40_000, 69_999]
    codes[places] = [np.frombuffer(short_code(lines(person, 0), PALM), np.uint8) for person in range(4)]
    shortlist = Shortlist("cpu").adding(np.arange(len(codes)), arranged(codes, PALM))
    assert [shortlist.nearest(Query.of(lines(person, 1), PALM, (7, 7)), 1)[0][0] for person in range(4)] == places
