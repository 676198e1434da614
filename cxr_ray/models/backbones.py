"""Pretrained timm models, cut into blocks so that the first ones can be frozen."""

import hashlib
import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from cxr_ray.errors import CxrError
from cxr_ray.models.preprocess import Normalise

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
import timm

if TYPE_CHECKING:
    from cxr_ray.config.networks import Network
    from cxr_ray.models.architectures import Architecture


def backbone_blocks(
    settings: "Network | Architecture", pretrained: bool
) -> tuple[list[nn.Module], list[nn.Module]]:
    """The frozen blocks, normalising first, and the blocks to train."""
    name = str(settings.backbone)
    if ":" in name or not timm.is_model(name):
        raise CxrError(f"backbone: takes a timm model, such as resnet18.tv_in1k, not {name!r}")
    model = _create(name, settings, pretrained).eval()
    blocks = _in_sequence(model, name, settings.input_size)
    starts = [at for at, block in enumerate(blocks) if any(p.ndim > 1 for p in block.parameters())]
    trainable = len(starts) if settings.trainable_layers is None else settings.trainable_layers
    if trainable > len(starts):
        raise CxrError(f"trainable_layers: takes 0 to {len(starts)} for {name}, not {trainable}")
    cut = [*starts, len(blocks)][len(starts) - trainable]
    normalise = Normalise(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    return [normalise, *blocks[:cut]], blocks[cut:]


def _create(name: str, settings: "Network | Architecture", pretrained: bool) -> Any:
    overlay = {}
    if pretrained and settings.weights:
        path = Path(settings.weights).expanduser()
        if not path.is_file():
            raise CxrError(f"weights: there is no file at {path}")
        found = hashlib.sha256(path.read_bytes()).hexdigest()
        if found != settings.weights_checksum:
            raise CxrError(f"weights_checksum: takes the SHA-256 of {path}, which is {found}")
        overlay = {"file": str(path), "custom_load": False}
    try:
        return timm.create_model(
            name, pretrained=pretrained, pretrained_cfg_overlay=overlay, num_classes=0
        )
    except Exception as error:  # the hub's client, safetensors and torch each have their own
        raise CxrError(
            f"backbone: no weights for {name} could be loaded ({str(error).splitlines()[0][:300]})."
            " Offline, set `weights` to a copy of its model.safetensors."
        ) from None


def _in_sequence(model: Any, name: str, side: int) -> list[nn.Module]:
    """The model's first children, checked to give exactly its feature map when run in turn."""

    def unnested(module: nn.Module) -> list[nn.Module]:
        if type(module).forward is not nn.Sequential.forward:
            return [module]
        return [block for child in module.children() for block in unnested(child)]

    blocks = [block for child in model.children() for block in unnested(child)]
    values = torch.linspace(-1, 1, 3 * side * side).reshape(1, 3, side, side)
    # An untrained residual block changes nothing, so equal outputs alone would end the list early.
    ran: list[nn.Module] = []
    with torch.no_grad(), ExitStack() as hooks:
        for block in (block for block in blocks if list(block.parameters())):
            hooks.enter_context(block.register_forward_hook(lambda own, *_: ran.append(own)))
        try:
            features = model.forward_features(values)
            needed = set(ran)
        except (RuntimeError, AssertionError) as error:
            raise CxrError(f"input_size: {name} cannot read {side} px ({error})") from None
        for count, block in enumerate(blocks if features.ndim == 4 else [], start=1):
            try:
                values = block(values)
            except (RuntimeError, TypeError, NotImplementedError):
                break
            if needed <= set(blocks[:count]) and torch.equal(values, features):
                return blocks[:count]
    raise CxrError(f"backbone: takes a convolutional model whose blocks run in turn, not {name}")
