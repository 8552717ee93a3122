"""A small U-Net that outlines a finger and marks its major knuckle, trained on generated fingers."""

import logging

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from handid.capture.finger import SEGMENTER_SIDE, SEGMENTER_STRIDE, segmenter_input
from handid.training import fingers

log = logging.getLogger(__name__)
BATCH = 24


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Segmenter(nn.Module):
    """Gives five maps: the logits of finger and of knuckle, the cosine and sine of twice the angle, and log width."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(3, 16, 2), _layer(16, 24, 2), _layer(24, 24))
        self.middle = nn.Sequential(_layer(24, 48, 2), _layer(48, 48))
        self.coarse = nn.Sequential(_layer(48, 64, 2), _layer(64, 64), _layer(64, 48, dilation=2))
        self.up = _layer(48, 24)
        self.head = nn.Sequential(_layer(24, 24), nn.Conv2d(24, 5, 1))

    def forward(self, image: Tensor) -> Tensor:
        fine = self.fine(image)
        middle = self.middle(fine)
        middle = self.up(middle + functional.interpolate(self.coarse(middle), scale_factor=2))
        maps: Tensor = self.head(fine + functional.interpolate(middle, scale_factor=2))
        return maps


def _loss(maps: Tensor, batch: list[fingers.DrawnFinger]) -> Tensor:
    masks = functional.avg_pool2d(torch.tensor(np.array([finger.mask for finger in batch]))[:, None], SEGMENTER_STRIDE)
    places = (np.indices(maps.shape[2:])[::-1] + 0.5) * SEGMENTER_STRIDE - 0.5
    distances = [
        ((places - finger.knuckle[:, None, None]) ** 2).sum(axis=0) / (3 + finger.width / 10) ** 2 for finger in batch
    ]
    near = torch.tensor(np.array(distances), dtype=torch.float32).flatten(1).mul(-1).softmax(dim=1)
    pose = [[np.cos(2 * finger.angle), np.sin(2 * finger.angle), np.log(finger.width / 25)] for finger in batch]
    pose_error = (maps[:, 2:].flatten(2) - torch.tensor(pose, dtype=torch.float32)[..., None]).abs().sum(dim=1)
    return (
        4 * functional.binary_cross_entropy_with_logits(maps[:, :1], masks.float())
        + functional.cross_entropy(maps[:, 1].flatten(1), near)
        + 2 * (pose_error * near).sum(dim=1).mean()
    )


def train(seed: int, steps: int) -> Segmenter:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    network = Segmenter().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=steps, pct_start=0.15)
    drawn = [fingers.draw(rng, SEGMENTER_SIDE) for _ in range(10 * BATCH)]
    for step in range(steps):
        drawn += [fingers.draw(rng, SEGMENTER_SIDE) for _ in range(3)]  # drawing costs more than learning
        batch = [_turned(drawn[number], int(rng.integers(4))) for number in rng.integers(len(drawn), size=BATCH)]
        images = np.array([segmenter_input(finger.pixels) for finger in batch])
        loss = _loss(network(torch.tensor(images).contiguous(memory_format=torch.channels_last)), batch)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        if step % 200 == 0:
            log.info("step %d of %d: loss %.2f", step, steps, loss.item())
    return network.eval().to(memory_format=torch.contiguous_format)  # type: ignore[no-any-return]


def _turned(finger: fingers.DrawnFinger, quarters: int) -> fingers.DrawnFinger:
    x, y = finger.knuckle
    for _ in range(quarters):
        x, y = y, SEGMENTER_SIDE - 1 - x
    pixels, mask = np.rot90(finger.pixels, quarters), np.rot90(finger.mask, quarters)
    return fingers.DrawnFinger(pixels, mask, np.array([x, y]), finger.angle - quarters * np.pi / 2, finger.width)
