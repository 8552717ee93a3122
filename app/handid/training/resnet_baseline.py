"""The pretrained-CNN baseline: ResNet-50's pooled ImageNet features, compared by their angle."""

import numpy as np
import torch
from torch import Tensor

from handid.arrays import Array
from handid.evaluation.methods.base import HEADLINE, Crops, Method, Views, leading, resized
from handid.evaluation.options import Options
from handid.pipeline.recogniser import Recogniser
from handid.timing import stage
from handid.training.fknet import ResNet

SIDE = 224
IMAGENET_MEAN, IMAGENET_DEVIATION = 114.5, 57.6  # of grey


def torch_device(recogniser: Recogniser) -> str:
    return "cuda" if recogniser.wanted_device != "cpu" and torch.cuda.is_available() else "cpu"


def imagenet_input(images: Array, device: str) -> Tensor:
    return torch.tensor((images - IMAGENET_MEAN) / IMAGENET_DEVIATION, dtype=torch.float32, device=device)[:, None]


class ResnetBaseline(Method):
    def __init__(self, recogniser: Recogniser, options: Options) -> None:
        super().__init__(recogniser, options)
        torch.set_num_threads(1)  # the runner keeps every core busy with an image of its own
        self._device = torch_device(recogniser)
        self._network = ResNet(4).to(self._device)

    @stage("encode")
    @torch.no_grad()
    def enroll(self, prepared: Crops) -> Array:
        images = np.array([resized(crop, (SIDE, SIDE)) for crop in leading(prepared).values()])
        features = self._network(imagenet_input(images, self._device))[-1].mean(dim=(2, 3))
        return torch.nn.functional.normalize(features).flatten().cpu().numpy() / np.sqrt(len(images), dtype=np.float32)  # type: ignore[no-any-return]

    def gallery(self, templates: list[Array]) -> Array:
        return np.stack(templates)

    @stage("compare")
    def score(self, prepared: Crops, gallery: Array) -> Views:
        return {HEADLINE: gallery @ self.enroll(prepared)}
