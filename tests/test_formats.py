import uuid

import numpy as np
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from test_kernel import layouts, random_map

from handid.capture.regions import Capture
from handid.capture.sample import Sample
from handid.errors import Tampered
from handid.gallery import stored_regions
from handid.gallery.vault import Vault, new_key, sample_place
from handid.matching.elastic import Layout
from handid.matching.matcher import everyone
from handid.matching.template import BadTemplate, TemplateFormat
from handid.settings import Settings

SMALL = Layout(2, 2, 1, (1, 1), 1)
TEMPLATE = TemplateFormat("a" * 16, [SMALL]).write([random_map(np.random.default_rng(0), SMALL)], False)


@given(st.lists(layouts, min_size=1, max_size=3), st.integers(0, 2**32), st.booleans())
def test_a_template_keeps_its_codes(chosen, seed, mirrored):
    maps = [random_map(np.random.default_rng(seed), layout) for layout in chosen]
    template_format = TemplateFormat("0123456789abcdef", chosen)
    read = template_format.read([template_format.write(maps, mirrored)] * 2)
    assert read.mirrored.tolist() == [mirrored] * 2
    for codes, layout, (words, valid) in zip(maps, chosen, read.regions, strict=True):
        np.testing.assert_equal((words[1], valid[1]), codes.cells(layout.rows, layout.columns))


def test_templates_of_another_model_version_are_never_compared():
    with pytest.raises(BadTemplate, match="model"):
        TemplateFormat("b" * 16, [SMALL]).read([TEMPLATE])


@given(st.integers(0, len(TEMPLATE)), st.integers(0, 4), st.binary(max_size=4))
def test_a_damaged_template_is_refused_or_has_the_right_shape(at, removed, inserted):
    damaged = TEMPLATE[:at] + inserted + TEMPLATE[at + removed :]
    reader = TemplateFormat("a" * 16, [SMALL])
    if len(damaged) == len(TEMPLATE) and damaged[:22] == TEMPLATE[:22]:
        assert reader.read([damaged]).regions[0][0].shape == (1, 1, 2, 2)
    else:
        with pytest.raises(BadTemplate):
            reader.read([damaged])


def test_stored_regions_give_the_same_hand_again(recogniser):
    matcher = recogniser.matchers["hand"]
    capture, _ = recogniser.accept("hand", Sample([samples.hand(1)]), enrolling=True)
    regions = stored_regions.read(stored_regions.write(capture.regions))
    for before, after in zip(capture.regions, regions, strict=True):
        assert (before.mask == after.mask).all()
        assert np.abs(before.pixels.astype(int) - after.pixels).mean() < 2
        np.testing.assert_allclose(before.landmarks, after.landmarks, atol=0.01)
    templates = matcher.format.read([matcher.template(matcher.probe(Capture(regions)))])
    assert matcher.rank(matcher.probe(capture), everyone(templates))[0].score > 200


@given(st.binary(), st.text(max_size=9), st.integers(8, 35))
def test_sealed_data_opens_only_unchanged_and_in_its_place(data, subject, flipped):
    vault, ids = Vault(Settings(encryption_key=new_key())), (uuid.uuid4(), uuid.uuid4())
    place = sample_place(ids[0], subject, ids[1], "hand")
    sealed = vault.seal(vault.newest(), data, place)
    assert vault.open(sealed, place) == data
    with pytest.raises(Tampered):
        vault.open(sealed, sample_place(ids[0], subject + "x", ids[1], "hand"))
    with pytest.raises(Tampered):
        vault.open(sealed[:flipped] + bytes([sealed[flipped] ^ 1]) + sealed[flipped + 1 :], place)
