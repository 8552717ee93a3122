"""FKNet as published (Cheng and Kumar): a closed-set network with one class for each enrolled finger."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from handid.arrays import Array
from handid.capture.sample import Sample
from handid.errors import InvalidRequest
from handid.evaluation.methods.base import HEADLINE, Method, Views, resized
from handid.evaluation.options import Options
from handid.pipeline.recogniser import Recogniser
from handid.settings import usable_cores
from handid.timing import stage
from handid.training.fknet import ResNet, stacked
from handid.training.resnet_baseline import imagenet_input, torch_device

WIDTH, HEIGHT, BORDER = 96, 64, 8
TURNS = range(-10, 11)  # degrees
BATCH = 16


class ClosedSet(nn.Module):
    def __init__(self, classes: int, multiscale: bool) -> None:
        super().__init__()
        self.trunk, self.multiscale = ResNet(2), multiscale
        self.classify = nn.Conv2d(832 if multiscale else 512, classes, (6, 10))

    def forward(self, images: Tensor) -> Tensor:
        scales = self.trunk(images)
        logits: Tensor = self.classify(stacked(*scales) if self.multiscale else scales[-1])
        return logits


def _centre(image: Array, degrees: float = 0) -> Array:
    turn = cv2.getRotationMatrix2D(((WIDTH - 1) / 2, (HEIGHT - 1) / 2), degrees, 1)
    return cv2.warpAffine(image, turn, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)[BORDER:-BORDER, BORDER:-BORDER]


class FknetPaper(Method):
    learns = True

    def __init__(self, recogniser: Recogniser, options: Options) -> None:
        super().__init__(recogniser, options)
        if options.protocol not in ("one-shot", "n-shot"):
            raise InvalidRequest("fknet-paper is closed-set: it trains on the enrolled images. Use one-shot or n-shot.")
        self._device = torch_device(recogniser)

    def prepare(self, sample: Sample, enrolling: bool) -> tuple[bytes, Array]:
        crops = super().prepare(sample, enrolling)
        image = resized(
            crops["middle"] if self.options.kind == "hand_back" else next(iter(crops.values())), (WIDTH, HEIGHT)
        )
        return image.tobytes(), image

    def fit(
        self, training: list[tuple[bytes, Array]], identities: list[str], progress: Callable[[float], None]
    ) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(usable_cores())
        names, labels = np.unique(identities, return_inverse=True)
        self._class_of = {key: label for (key, _), label in zip(training, labels, strict=True)}
        turns = TURNS if self.options.kind not in ("palm_3d", "fingerprint_3d") else [0]
        images = imagenet_input(
            np.array([_centre(image, turn) for _, image in training for turn in turns]), self._device
        )
        targets = torch.tensor(labels.repeat(len(turns)), device=self._device)
        # Left in eval mode, which freezes the batch-norm statistics.
        self.network = ClosedSet(len(names), self.options.multiscale).to(self._device).eval()
        optimiser = torch.optim.SGD(self.network.parameters(), lr=1e-4, momentum=0.9, weight_decay=5e-4)
        for epoch in range(self.options.epochs):
            for number, batch in enumerate(torch.split(torch.randperm(len(images)), BATCH)):
                progress((epoch + number * BATCH / len(images)) / self.options.epochs)
                optimiser.zero_grad()
                functional.cross_entropy(self.network(images[batch]).flatten(1), targets[batch]).backward()  # type: ignore[no-untyped-call]
                optimiser.step()
        torch.set_num_threads(1)  # the runner keeps every core busy with a probe of its own

    def enroll(self, prepared: tuple[bytes, Array]) -> int:
        return int(self._class_of[prepared[0]])

    def gallery(self, templates: list[int]) -> Array:
        return np.array(templates)

    @stage("encode")
    @torch.no_grad()
    def score(self, prepared: tuple[bytes, Array], gallery: Array) -> Views:
        views = [_centre(prepared[1])]
        if self.options.alignment:
            padded = np.pad(prepared[1], (4, 3), mode="edge")
            views = [padded[y : y + HEIGHT, x : x + WIDTH] for y, x in np.ndindex(8, 8)]
        logits = torch.cat(
            [self.network(batch) for batch in torch.split(imagenet_input(np.array(views), self._device), 8)]
        )
        # As logarithms in double precision, or the surest positions would all tie at 1.
        chances = logits.permute(0, 2, 3, 1).flatten(0, 2).double().log_softmax(dim=1)
        return {HEADLINE: chances[chances.amax(dim=1).argmax()].cpu().numpy()[gallery]}
