"""From stored gray squares to a network's input, for training, prediction and export alike."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional


def resize(films: Tensor, side: int) -> Tensor:
    """Anti-aliased, uint8 to uint8. By way of floats, so that every processor and ONNX agree."""
    if films.shape[1] == side:
        return films
    resized = functional.interpolate(films[:, None].float(), side, mode="bilinear", antialias=True)
    return resized[:, 0].round().to(torch.uint8)


def resize_films(films: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    if films.shape[1:] == (side, side):
        return films
    blocks = (torch.tensor(films[start : start + 32]) for start in range(0, len(films), 32))
    return np.concatenate([resize(block, side).numpy() for block in blocks])


class Normalise(nn.Module):
    """uint8 films to channels-last floats: divided by 255, then one plane for each mean."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.mean, self.std = list(mean), list(std)

    def forward(self, films: Tensor) -> Tensor:
        gray = films.float() * (1 / 255)
        planes = [(gray - mean) / std for mean, std in zip(self.mean, self.std, strict=True)]
        # By way of permute, as one plane has no memory format of its own.
        return torch.stack(planes, dim=3).permute(0, 3, 1, 2)
