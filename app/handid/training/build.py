"""Fits and exports everything in models/ that comes from generated images."""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from handid.capture.skin import Skin
from handid.features.networks import FKNET, PCANET, whitening
from handid.training import fknet, pcanet, segmenter
from handid.training.manifest import record
from handid.training.texture import skin_patch

SEED, PATCHES, PATCH_SIDE = 0, 120, 160
SEGMENTER_STEPS = 3000


def generated_lines(seed: int, count: int) -> Tensor:
    rng, mask = np.random.default_rng(seed), np.ones((PATCH_SIDE, PATCH_SIDE), np.uint8)
    patches = (skin_patch(rng, PATCH_SIDE).round().astype(np.uint8) for _ in range(count))
    return torch.tensor(np.array([Skin.of(np.dstack([patch] * 3), mask).lines for patch in patches]))[:, None]


def export(module: nn.Module, path: Path, example: Tensor, free_axes: dict[int, object]) -> None:
    shapes = [{0: torch.export.Dim("batch"), **free_axes}]
    program = torch.onnx.export(module.eval(), (example,), dynamic_shapes=shapes, verbose=False)
    assert program is not None
    model = program.model_proto
    # The exporter notes the source path of every node.
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer):
        del part.metadata_props[:]
    onnx.save(model, path)


@torch.no_grad()
def build_encoders(folder: Path) -> None:
    skin = generated_lines(SEED, PATCHES)
    source = f"{PATCHES} patches of generated skin, seed {SEED}"
    modules = {
        PCANET: (pcanet.PCANet(*pcanet.fit_stages(skin)), f"Two stages of ten 15 px principal filters of {source}"),
        FKNET: (fknet.FKNet(), f"{fknet.WEIGHTS} up to conv3_x, unchanged"),
    }
    whitenings = {}
    for network, (module, recipe) in modules.items():
        whole_cells = {2: 8 * torch.export.Dim("rows"), 3: 8 * torch.export.Dim("columns")}
        export(module, folder / f"{network.name}.onnx", torch.zeros(2, 1, 64, 96), dict(whole_cells))
        record(folder, f"{network.name}.onnx", recipe)
        maps = torch.cat([module(batch)[:, 4:-4:2, 4:-4:2] for batch in torch.split(skin, 8)])
        whitenings[network.name] = whitening(maps.flatten(0, 2).numpy(), network.channels)
    np.savez(folder / "whitening.npz", allow_pickle=False, **whitenings)
    record(folder, "whitening.npz", f"Principal components of each network's output on {source}")


def build_segmenter(folder: Path) -> None:
    export(segmenter.train(SEED, SEGMENTER_STEPS), folder / "segmenter.onnx", torch.zeros(2, 3, 128, 128), {})
    record(folder, "segmenter.onnx", f"U-Net trained for {SEGMENTER_STEPS} steps on generated fingers, seed {SEED}")
