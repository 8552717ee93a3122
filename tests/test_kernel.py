import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handid.features.codes import CodeMap
from handid.matching.elastic import Layout, ShiftedMap
from handid.matching.kernel import BLOCK_TOLL
from handid.pipeline.kinds import RECIPES

# Each reach is compiled, so only the shipped ones are drawn.
layouts = st.builds(
    replace,
    st.sampled_from(
        list({part.layout.grid: part.layout for recipe in RECIPES.values() for part in recipe.parts}.values())
    ),
    rows=st.sampled_from([2, 4, 10]),
    columns=st.sampled_from([2, 6, 16]),
    levels=st.integers(1, 4),
)


def random_map(rng, layout, margin=4, usable=0.8):
    shape = (2 * (layout.rows + margin), 2 * (layout.columns + margin))
    return CodeMap(
        rng.integers(2**64, size=(layout.layers, *shape), dtype=np.uint64), rng.random(shape) < usable, margin
    )


def plain_numpy(probe, words, valid, layout):
    up, left = layout.reach
    padding = ((up, up), (left, left))
    probe_words, probe_valid = np.pad(probe.words, ((0, 0), *padding)), np.pad(probe.valid, padding)
    volume = np.zeros((layout.rows // 2, layout.columns // 2, 2 * up + 1, 2 * left + 1))
    for y, x in np.ndindex(volume.shape[2:]):
        met = np.s_[..., probe.margin + y :: 2, probe.margin + x :: 2]
        core = np.s_[..., : layout.rows, : layout.columns]
        agreeing = (32 - np.bitwise_count(probe_words[met][core] ^ words).astype(int)) * valid * probe_valid[met][core]
        volume[:, :, y, x] = agreeing.reshape(len(words), len(volume), 2, -1, 2).sum((2, 4)).clip(max=127).sum(axis=0)
    variances = (volume**2).mean(axis=(2, 3))
    for level in range(layout.levels):
        toll = BLOCK_TOLL * (level == 0)
        edged = np.pad(volume, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=-np.inf)
        moved = [
            edged[:, :, y : y + 2 * up + 1, x : x + 2 * left + 1] - toll * (abs(y - 1) + abs(x - 1))
            for y, x in np.ndindex(3, 3)
        ]
        best = np.max(moved, axis=0)
        best = np.pad(best, ((0, best.shape[0] % 2), (0, best.shape[1] % 2), (0, 0), (0, 0)))
        volume = best[::2, ::2] + best[1::2, ::2] + best[::2, 1::2] + best[1::2, 1::2]
    return volume.sum(axis=(0, 1)).max(), np.sqrt(variances).sum(), variances.sum()


@given(layouts, st.integers(0, 2**32), st.integers(0, 9), st.sampled_from([0, 0.5, 1]))
def test_the_kernel_equals_plain_numpy(layout, seed, margin, usable):
    rng = np.random.default_rng(seed)
    probe = random_map(rng, layout, margin, usable)
    stored = [codes.cells(layout.rows, layout.columns) for codes in (random_map(rng, layout), probe)]
    stored.append((~stored[1][0], stored[1][1]))
    sums = ShiftedMap(probe, layout).sums(*map(np.array, zip(*stored, strict=True)))
    np.testing.assert_allclose(sums, [plain_numpy(probe, *one, layout) for one in stored], rtol=1e-4)


def test_so_does_its_code_for_cpus_without_avx2(tmp_path):
    plain_cpu = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    test = f"{__file__}::test_the_kernel_equals_plain_numpy"
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=plain_cpu, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@given(st.integers(-6, 6), st.integers(-6, 6))
def test_alignment_finds_the_shift(down, right):
    layout = Layout(16, 16, 1, (7, 7), 3)
    codes = random_map(np.random.default_rng(1), layout, 8, usable=1)
    moved = CodeMap(np.roll(codes.words, (down, right), axis=(1, 2)), codes.valid, 8)
    alignment = ShiftedMap(moved, layout).align(*codes.cells(16, 16))
    assert (alignment.shifts == (4 * right, 4 * down)).all()
    assert (alignment.agreement == 127 / 128).all()


def test_constant_maps_give_no_evidence():
    layout = Layout(16, 16, 1, (7, 7), 3)
    blank = CodeMap(np.zeros((1, 48, 48), np.uint64), np.ones((48, 48), bool), 8)
    assert ShiftedMap(blank, layout).compare(*(part[None] for part in blank.cells(16, 16)))[0] < 0


def test_maps_of_another_shape_never_reach_the_unchecked_loops():
    layout = Layout(4, 4, 1, (1, 1), 1)
    with pytest.raises(ValueError, match="do not fit"):
        ShiftedMap(random_map(np.random.default_rng(0), layout), layout).sums(
            np.zeros((1, 1, 6, 4)), np.ones((1, 6, 4))
        )
