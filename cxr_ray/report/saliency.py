"""Grad-CAM: where in a film a network found its evidence."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from cxr_ray.errors import CxrError
from cxr_ray.models.architectures import Classifier
from cxr_ray.models.preprocess import resize_films
from cxr_ray.models.stored import Model, NetworkModel

_COARSEST_MAP = 6  # a smaller map shows nothing, so an earlier layer is read
_HEAT = np.array([255, 80, 0])


def has_grad_cam(model: Model) -> bool:
    return isinstance(model, NetworkModel) and any(
        isinstance(layer, nn.Conv2d) for layer in model.networks[0].modules()
    )


def grad_cam(model: Model, films: NDArray[np.uint8], targets: Sequence[int]) -> NDArray[np.float32]:
    """For each film, the folds' mean evidence for its target class, from 0 to 1."""
    if not (isinstance(model, NetworkModel) and has_grad_cam(model)):
        raise CxrError("Grad-CAM needs a convolutional network")
    inputs = torch.tensor(resize_films(films, model.settings.input_size))
    heat = torch.stack([_fold_map(network, inputs, targets) for network in model.networks]).mean(0)
    return _to_unit(functional.interpolate(heat, films.shape[1:], mode="bilinear"))[:, 0].numpy()


def overlay(film: NDArray[np.uint8], heat: NDArray[np.float32]) -> Image.Image:
    strength = 0.6 * heat[..., None] ** 2
    return Image.fromarray((film[..., None] * (1 - strength) + _HEAT * strength).astype(np.uint8))


def _fold_map(network: Classifier, inputs: Tensor, targets: Sequence[int]) -> Tensor:
    side = inputs.shape[1]
    values = network.frozen[0](inputs).requires_grad_().clone()
    # Unpadded convolutions lose the edges, so the map covers only the middle of the film.
    margin, stride = 0, 1
    chosen = None
    for layer in [*list(network.frozen)[1:], *network.trained]:
        before, values = values.shape[-1], layer(values)
        if values.ndim != 4:
            continue
        if isinstance(layer, nn.Conv2d) and layer.stride == (1, 1):
            margin += stride * (before - values.shape[-1]) // 2
        else:
            stride *= round(before / values.shape[-1])
        if not isinstance(layer, nn.MaxPool2d) and (
            not chosen or values.shape[-1] >= _COARSEST_MAP
        ):
            chosen = values, margin, stride
            values = values.clone()  # the next layer may work in place
    assert chosen
    maps, margin, stride = chosen
    logits = network.logits(values)
    evidence = (logits - logits.mean(1, keepdim=True))[range(len(targets)), list(targets)].sum()
    weights = torch.autograd.grad(evidence, maps)[0].mean((2, 3), keepdim=True)
    heat = (weights * maps.detach().relu()).sum(1, keepdim=True).relu()
    covered = min(side - margin, stride * maps.shape[-1]) if margin else side
    heat = functional.interpolate(heat, covered, mode="bilinear")
    return _to_unit(functional.pad(heat, (margin, side - margin - covered) * 2))


def _to_unit(heat: Tensor) -> Tensor:
    return heat / heat.amax((2, 3), keepdim=True).clamp_min(1e-12)
