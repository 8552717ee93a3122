"""PCANet's two stages of principal filters, fitted on generated skin."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handid.features.codes import STEP

PATCH, FILTERS = 15, 10
RANK = 8  # the combined filters are smooth: this many profiles along each axis span nearly all of them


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
    """Both stages as a pass along the rows, one down the columns and a mix. Gives 100 signs a step, channels last."""

    def __init__(self, first: Tensor, second: Tensor) -> None:
        super().__init__()
        side = 2 * PATCH - 1
        impulse = functional.pad(torch.ones(1, 1, 1, 1), [PATCH - 1] * 4)
        combined = two_stages(impulse, first, second)[0].flip(1, 2)
        # Only signs are kept, so each filter counts the same however weak it is.
        combined = combined / combined.norm(dim=(1, 2), keepdim=True)
        across, down = (
            torch.linalg.svd(filters.flatten(0, 1), full_matrices=False).Vh[:RANK]
            for filters in (combined, combined.mT)
        )
        self.across = nn.Parameter(across.reshape(RANK, 1, 1, side).contiguous())
        self.down = nn.Parameter(down.reshape(RANK, 1, side, 1).contiguous())
        self.mixing = nn.Parameter(torch.einsum("ax,dy,fyx->adf", across, down, combined).flatten(0, 1).contiguous())

    def forward(self, lines: Tensor) -> Tensor:
        rows = functional.conv2d(lines, self.across, stride=(1, STEP), padding=(0, PATCH - 1))
        maps = functional.conv2d(rows.flatten(0, 1)[:, None], self.down, stride=(STEP, 1), padding=(PATCH - 1, 0))
        height, width = maps.shape[2:]
        # Transposed as a matrix, it is folded into the product; ONNX Runtime is slow to move the channels last.
        return (
            (maps.reshape(-1, RANK**2, height * width).mT @ self.mixing).reshape(-1, height, width, FILTERS**2).sign()
        )
