"""FKNet's trunk: the start of ResNet-50, with three of its scales stacked (Cheng and Kumar)."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

WEIGHTS = "timm/resnet50.a1_in1k"
STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))  # width and blocks


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, dilation: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, stride, dilation, dilation, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3, self.bn3 = nn.Conv2d(width, 4 * width, 1, bias=False), nn.BatchNorm2d(4 * width)
        projection = [nn.Conv2d(inputs, 4 * width, 1, stride, bias=False), nn.BatchNorm2d(4 * width)]
        self.downsample = nn.Sequential(*(projection if inputs != 4 * width else []))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return torch.relu(self.bn3(self.conv3(y)) + self.downsample(x))


class ResNet(nn.Module):
    """The first `stages` of ResNet-50 with ImageNet weights. Gives the output of the stem and of each stage.

    `dense` trades the second stage's stride for dilation: the same values as running it at four offsets.
    """

    def __init__(self, stages: int, dense: bool = False) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.stages, inputs = [f"layer{number + 1}" for number in range(stages)], 64
        for name, (width, blocks) in zip(self.stages, STAGES, strict=False):
            dilated = dense and name == "layer2"
            first = Bottleneck(inputs, width, 1 if dilated or name == "layer1" else 2, 1)
            rest = (Bottleneck(4 * width, width, 1, 2 if dilated else 1) for _ in range(blocks - 1))
            self.add_module(name, nn.Sequential(first, *rest))
            inputs = 4 * width
        published = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))
        self.load_state_dict({name: published[name] for name in self.state_dict()})
        self.eval()

    def forward(self, image: Tensor) -> list[Tensor]:
        scales = [self.bn1(self.conv1(image.expand(-1, 3, -1, -1))).relu()]
        x = functional.max_pool2d(scales[0], 3, 2, 1)
        for name in self.stages:
            x = self.get_submodule(name)(x)
            scales.append(x)
        return scales


def stacked(fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
    """The paper's 832 channels at an eighth of the image's size."""
    return torch.cat([functional.max_pool2d(fine, 4), functional.max_pool2d(middle, 2), coarse], dim=1)


class FKNet(nn.Module):
    """The open-set encoder: the 832 channels at every fourth pixel, channels last."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = ResNet(2, dense=True)

    def forward(self, lines: Tensor) -> Tensor:
        fine, middle, coarse = self.trunk(0.7 * lines)
        fine = functional.max_pool2d(functional.pad(fine, [0, 2, 0, 2]), 4, 2)
        middle = functional.max_pool2d(functional.pad(middle, [0, 1, 0, 1]), 2, 1)
        return torch.cat([fine, middle, coarse], dim=1).permute(0, 2, 3, 1)
