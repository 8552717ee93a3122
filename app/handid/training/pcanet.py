"""PCANet's two stages of principal filters, fitted on generated skin."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handid.features.codes import STEP

PATCH, FILTERS = 15, 10
RANK = 48  # the 100 combined filters span little more than this many dimensions


def principal_filters(maps: Tensor) -> Tensor:
    patches = functional.unfold(maps, PATCH, stride=4).transpose(1, 2).reshape(-1, PATCH * PATCH).double()
    patches -= patches.mean(dim=1, keepdim=True)
    filters: Tensor = torch.linalg.svd(patches.T @ patches).Vh[:FILTERS]
    filters = filters * filters.gather(1, filters.abs().argmax(dim=1, keepdim=True)).sign()
    return filters.float().reshape(FILTERS, 1, PATCH, PATCH)


def two_stages(images: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The 100 responses, filtered one stage after the other as the paper does."""
    middle = functional.conv2d(functional.pad(images, [PATCH - 1] * 4), first)
    return functional.conv2d(middle.flatten(0, 1)[:, None], second).reshape(len(images), -1, *images.shape[2:])


def fit_stages(skin: Tensor) -> tuple[Tensor, Tensor]:
    first = principal_filters(skin)
    return first, principal_filters(functional.conv2d(skin[: len(skin) // 5], first).flatten(0, 1)[:, None])


class PCANet(nn.Module):
    """Both stages as one strided convolution of low rank. Gives the 100 signs at every step, channels last."""

    def __init__(self, first: Tensor, second: Tensor) -> None:
        super().__init__()
        side = 2 * PATCH - 1
        impulse = functional.pad(torch.ones(1, 1, 1, 1), [PATCH - 1] * 4)
        combined = two_stages(impulse, first, second)[0].flip(1, 2).flatten(1)
        # Only signs are kept, so each filter counts the same however weak it is.
        left, strengths, right = torch.linalg.svd(functional.normalize(combined), full_matrices=False)
        self.basis = nn.Conv2d(1, RANK, side, stride=STEP, padding=PATCH - 1, bias=False)
        self.mixing = nn.Conv2d(RANK, FILTERS**2, 1, bias=False)
        self.basis.weight.data = right[:RANK].reshape(RANK, 1, side, side).contiguous()
        self.mixing.weight.data = (left * strengths)[:, :RANK, None, None].contiguous()

    def forward(self, lines: Tensor) -> Tensor:
        signs: Tensor = self.mixing(self.basis(lines)).sign()
        return signs.permute(0, 2, 3, 1)
