import json
import os

import numpy as np
import pytest
import samples
from driving import handid

from handid.evaluation import benchmark, files, report
from handid.evaluation.options import Options


def run(recogniser, folder, **options):
    options = Options(**options)
    return benchmark.run(recogniser, benchmark.load(files.in_folder(folder), options), options).figures


def test_the_command_and_its_outputs(tmp_path):
    faults = {"003/s1_9.png": b"broken", "<b>twin/1.png": samples.palm(0, 0), "<b>twin/2.png": samples.palm(0, 7)}
    folder = samples.write(tmp_path / "set", samples.palm_files(30) | faults)
    done = handid(
        "benchmark", folder, "--kind", "palm", "--json", "--scores", tmp_path / "s.npz", "--report", tmp_path / "r.html"
    )
    figures = json.loads(done.stdout)
    assert figures["failure_to_acquire"] == pytest.approx(1 / 62)
    assert figures["gar_at_far"]["1e-2"] == pytest.approx(61 / 62)
    assert figures["gar_at_far"]["1e-4"] is None
    assert [(one["file"], one["code"]) for one in figures["refused"]] == [("003/s1_9.png", "unreadable_image")]
    assert figures["identical_files"] == [["000/s1_0.png", "<b>twin/1.png"]]
    assert [one["identities"] for one in figures["likely_mislabelled"]] == [["000", "<b>twin"]]

    raw = np.load(tmp_path / "s.npz", allow_pickle=False)
    assert raw["scores"].shape == (len(raw["probe_ids"]), len(raw["gallery_ids"])) == (62, 31)
    assert raw["probe_ids"][np.isneginf(raw["scores"]).all(axis=1)].tolist() == ["003"]
    page = (tmp_path / "r.html").read_text()
    assert page.count("<svg") == 3
    assert "<b>twin" not in page
    assert "Equal error rate" in handid("benchmark", folder, "--kind", "palm", "--method", "bocv").stdout


@pytest.mark.parametrize("protocol", ["one-shot", "n-shot", "all-pairs", "5x2-fold"])
def test_every_protocol(recogniser, tmp_path, protocol):
    methods = ["handid", "bocv", "pcanet-paper"]
    figures = run(
        recogniser, samples.write(tmp_path, samples.palm_files(4)), kind="palm", protocol=protocol, method=methods
    )
    assert [one["method"] for one in report.methods(figures)] == methods
    assert all(one["rank1"] >= 0.75 for one in report.methods(figures))
    assert (figures["eer"], figures["rank1"]) == (0, 1)
    json.dumps(figures, allow_nan=False)


@pytest.mark.parametrize("segmentation", ["contour", "landmarks"])
def test_whole_hands_by_region_with_either_segmentation(recogniser, tmp_path, segmentation):
    def on_black(photo):
        return samples.png(photo * (photo[..., :1] > photo[..., 2:]))

    photos = {
        f"{one}/{shot}.png": on_black(samples.pixels(samples.hand(one, shot)))
        for one in (1, 2, 3, 5)
        for shot in (0, 1)
    }
    folder = samples.write(tmp_path, photos | {"1/blank.png": samples.png(np.zeros((99, 99)))})
    figures = run(recogniser, folder, method=["pcanet-paper", "handid"], segmentation=segmentation)
    assert set(figures["regions"]) == {"palm", "index", "middle", "ring", "little", "fingers", "features", "scores"}
    assert "1/blank.png" in [one["file"] for one in figures["refused"]]
    assert figures["others"][0]["rank1"] >= 0.6


@pytest.mark.parametrize(
    "options",
    [
        {"method": ["resnet"]},
        {"method": ["fknet-paper"]},
        {"method": ["fknet-paper"], "alignment": False, "multiscale": False},
    ],
)
def test_the_methods_that_need_torch(recogniser, tmp_path, options):
    views = {
        f"{one}/{shot}.png": samples.png(samples.pixels(samples.palm(one)) + shot * 1.0)
        for one in range(3)
        for shot in (0, 1)
    }
    assert run(recogniser, samples.write(tmp_path, views), kind="knuckle", epochs=8, **options)["rank1"] == 1


def test_fitting_to_a_camera_makes_a_new_version_without_torch(recogniser, tmp_path):
    folder = samples.write(tmp_path / "set", samples.palm_files(36))
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('torch')")
    env = os.environ | {"HANDID_MODEL_DIR": str(tmp_path / "models"), "PYTHONPATH": str(tmp_path)}
    assert handid("models", "fit", folder, "--kind", "palm", env=env).returncode == 0
    listing = handid("models", "list", env=env).stdout
    assert recogniser.matchers["palm"].model_version not in listing
    assert recogniser.matchers["hand"].model_version in listing
    assert json.loads(handid("benchmark", folder, "--kind", "palm", "--json", env=env).stdout)["eer"] == 0
    assert "needs torch" in handid("benchmark", folder, "--kind", "palm", "--method", "resnet", env=env).stderr
