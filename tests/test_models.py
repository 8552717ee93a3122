import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from handid import shipped
from handid.capture import landmark_models
from handid.errors import SetupError
from handid.matching.calibration import fit_tail, threshold
from handid.names import KINDS
from handid.training import build, fknet, pcanet

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture(scope="module")
def lines():
    return build.generated_lines(99, 2)[:, :, :80]


def test_the_manifest_covers_every_file():
    names = {path.name for path in shipped.FOLDER.iterdir() if path.is_file()} - {
        "__init__.py",
        "manifest.json",
        "MODEL_CARD.md",
    }
    assert names == set(json.loads((shipped.FOLDER / "manifest.json").read_text()))
    assert all(shipped.shipped(name) for name in names)


def test_the_shipped_pcanet_is_its_seeded_torch_twin(lines):
    stages = pcanet.fit_stages(build.generated_lines(build.SEED, build.PATCHES))
    exported = shipped.shipped_graph("pcanet", "cpu")(lines.numpy())[0]
    assert (exported == pcanet.PCANet(*stages)(lines).detach().numpy()).mean() > 0.999
    stage_by_stage = pcanet.two_stages(lines, *stages)[:, :, ::4, ::4].sign().permute(0, 2, 3, 1)
    assert (exported == stage_by_stage.numpy()).mean() > 0.99


@torch.no_grad()
def test_the_shipped_fknet_is_its_torch_twin_and_the_papers_trunk(lines):
    exported = shipped.shipped_graph("fknet", "cpu")(lines.numpy())[0]
    np.testing.assert_allclose(exported, fknet.FKNet()(lines), atol=2e-3)
    papers = fknet.stacked(*fknet.ResNet(2)(0.7 * lines)).permute(0, 2, 3, 1)
    np.testing.assert_allclose(exported[:, ::2, ::2], papers, atol=2e-3)


def test_the_landmark_graphs_take_a_batch(recogniser):
    finder = recogniser.finders.hands
    for graph, side in ((finder.detector, 192), (finder.rough, 224), (finder.fine, 224)):
        images = np.random.default_rng(0).random((3, 3, side, side))
        np.testing.assert_allclose(graph(images)[0][2:], graph(images[2:])[0], atol=1e-2)


def test_a_forged_landmark_model_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "mediapipe-0.10.21-any.whl", "w") as wheel:
        wheel.writestr("mediapipe/modules/palm_detection/palm_detection_full.tflite", b"forged")
    with pytest.raises(SetupError, match="not the published model"):
        landmark_models.ensure(tmp_path)


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("handid.api.server", ["torch"]),
        ("handid.client", ["numpy", "fastapi", "sqlalchemy"]),
        ("handid.cli", ["numpy", "httpx", "pydantic"]),
    ],
)
def test_imports_stay_light(module, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert not set(absent) & set(loaded.split())


@pytest.mark.parametrize("kind", KINDS)
def test_scores_rise_with_evidence(recogniser, kind):
    scores = recogniser.matchers[kind].calibration.score(np.linspace(-5, 40, 500))
    assert scores[0] == 0
    assert (np.diff(scores) >= 0).all()


@given(st.integers(0, 1000))
def test_a_fitted_tail_keeps_its_promise_on_the_worse_set(seed):
    rng = np.random.default_rng(seed)
    fused, scores, _ = fit_tail([rng.normal(0, 1, 50_000), rng.normal(1, 1, 50_000)], 12)
    assert (norm.sf(fused[1:], loc=1) < 2 * 10 ** (-np.array(scores[1:]) / 10)).all()


def test_the_threshold_rises_with_the_number_compared():
    assert [threshold(1e-4, count) for count in (0, 1, 1000)] == pytest.approx([40, 40, 70])
