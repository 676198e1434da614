"""One family of networks: an optional pretrained backbone, then the layers in params.yaml."""

from copy import deepcopy
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cxr_ray.config.layers import parse_layer
from cxr_ray.errors import CxrError
from cxr_ray.models.preprocess import Normalise

if TYPE_CHECKING:
    from cxr_ray.config.networks import Network


class Architecture(NamedTuple):
    """What a stored network is rebuilt from. Training's settings may change; these may not."""

    backbone: str | None
    trainable_layers: int | None
    layers: list[str]
    padding: str
    channels: int
    input_size: int
    centre: bool
    dense_units: int
    dropout: float
    weights: None = None  # the model's folder has them all
    weights_checksum: str | None = None


class Conv(nn.Conv2d):
    """3 x 3 with stride 1, which a backbone's need not be."""


class Pool(nn.MaxPool2d):
    def __init__(self) -> None:
        super().__init__(2)

    def forward(self, maps: Tensor) -> Tensor:
        if maps.requires_grad or not maps.is_cpu:
            return super().forward(maps)  # type: ignore[no-any-return]
        # torch's own also finds where each maximum lies, which only a gradient needs.
        end = maps.shape[2] // 2 * 2
        rows = torch.maximum(maps[:, :, :end:2], maps[:, :, 1:end:2])
        return torch.maximum(rows[..., :end:2], rows[..., 1:end:2])


class GrayConv(nn.Conv2d):
    """Has weights for each colour but reads one gray plane: equal planes let them be summed."""

    def forward(self, gray: Tensor) -> Tensor:
        weight = self.weight.sum(1, keepdim=True)
        return functional.conv2d(gray, weight, self.bias, padding=self.padding)


class Dropout(nn.Dropout):
    """On a CPU, draws its mask from bulk random bytes, several times as fast as torch does."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.p or values.device.type != "cpu":
            return super().forward(values)
        return values * self.mask(values)

    def mask(self, like: Tensor) -> Tensor:
        width = 1 if (self.p * 256).is_integer() else 4  # bytes enough to hit the rate
        generator = np.random.SFC64(int(torch.randint(2**62, ())))
        draws = generator.random_raw(-(-like.numel() * width // 8)).view(f"u{width}")
        kept = draws[: like.numel()] >= int(self.p * 256**width)
        # By way of the scale's bits, as torch is slow to turn booleans into floats.
        scale = like.new_full([1], 1 / (1 - self.p)).view(torch.uint8).numpy()
        mask = torch.from_numpy(kept * scale.view(f"i{like.itemsize}")[0])
        return mask.view(like.dtype).as_strided(like.shape, like.stride())


class Flatten(nn.Module):
    """In channels-last order, as Keras does, which costs no copy."""

    def __init__(self, average: bool, repeats: int) -> None:
        super().__init__()
        self.average, self.repeats = average, repeats

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps.expand(-1, self.repeats, -1, -1) if self.repeats > 1 else maps
        return maps.mean((2, 3)) if self.average else maps.permute(0, 2, 3, 1).flatten(1)


def _is_conv_pool(layer: nn.Module, following: list[nn.Module]) -> TypeGuard[nn.Conv2d]:
    """Past this many weights they outgrow the cache, and dense arithmetic is as fast."""
    return type(layer) is Conv and type(following[0]) is Pool and layer.weight.numel() < 100_000


class Classifier(nn.Module):
    """`frozen` is the same in every fold, so its outputs can be shared; `trained` is not."""

    def __init__(
        self, settings: "Network | Architecture", class_count: int, pretrained: bool = True
    ) -> None:
        super().__init__()
        frozen: list[nn.Module] = [
            Normalise([0.5], [0.25]) if settings.centre else Normalise([0], [1])
        ]
        tuned: list[nn.Module] = []
        if settings.backbone:
            from cxr_ray.models.backbones import backbone_blocks

            frozen, tuned = backbone_blocks(settings, pretrained)
        self.frozen = nn.Sequential(*frozen).requires_grad_(False).eval()
        self.trained = nn.Sequential(*tuned).eval()
        self.head_start = len(tuned)
        self.class_count, self.input_size = class_count, settings.input_size
        blank = torch.zeros(1, settings.input_size, settings.input_size, dtype=torch.uint8)
        with torch.no_grad():
            self.frozen_bytes = (outputs := self.frozen(blank)).nbytes
            self.backbone_shape = self.trained(outputs).shape
        self._add_layers(settings)

    def with_head(self, settings: "Network | Architecture") -> "Classifier":
        """A copy to train: the same backbone, under new layers."""
        copy = deepcopy(self, {id(self.frozen): self.frozen})
        del copy.trained[self.head_start :]
        copy._add_layers(settings)
        return copy

    def _add_layers(self, settings: "Network | Architecture") -> None:
        self.penalties: dict[int, float] = {}
        _, width, side, _ = self.backbone_shape
        gray = not settings.backbone
        width = settings.channels if gray else width
        border = int(settings.padding == "same")
        for layer in map(parse_layer, settings.layers):
            if layer.kind in ("conv", "dense"):
                units = layer.units or settings.dense_units
                if layer.l2:
                    self.penalties[len(self.trained)] = layer.l2
                if layer.kind == "dense":
                    self.trained.append(nn.Linear(width, units))
                else:
                    convolution = GrayConv if gray else Conv
                    self.trained.append(convolution(width, units, 3, padding=border))
                    side += 2 * border - 2
                self.trained.append(nn.ReLU(inplace=True))
                width, gray = units, False
            elif layer.kind == "pool":
                # Pooling before the ReLU gives the same values, and leaves it a quarter of them.
                last = len(self.trained)
                after_relu = last > self.head_start and isinstance(self.trained[-1], nn.ReLU)
                self.trained.insert(last - after_relu, Pool())
                side //= 2
            elif layer.kind == "dropout":
                self.trained.append(Dropout(settings.dropout if layer.rate is None else layer.rate))
            else:
                self.trained.append(Flatten(layer.kind == "average", width if gray else 1))
                width, gray = width * (1 if layer.kind == "average" else side * side), False
            if side < 1:
                raise CxrError("input_size: too small for the layers after this backbone")
        self.trained.append(nn.Linear(width, 1 if self.class_count == 2 else self.class_count))
        self.to(memory_format=torch.channels_last).eval()

    def initialise(self) -> None:
        """Keras's starting weights, for all but the backbone."""
        for layer in self.trained[self.head_start :]:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]

    def train(self, mode: bool = True) -> "Classifier":
        self.training = mode
        self.trained.train(mode)
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        """One logit a class, from uint8 films at the input size or from `frozen`'s outputs."""
        return self.logits(self.trained[-1](self.features(inputs)))

    def features(self, inputs: Tensor) -> Tensor:
        values: Tensor = inputs if inputs.is_floating_point() else self.frozen(inputs)
        layers = list(self.trained)[:-1]
        sparse = self.training and values.is_cpu
        while layers:
            layer = layers.pop(0)
            if sparse and _is_conv_pool(layer, layers):
                from cxr_ray.models.kernels.conv_pool import conv_pool  # imports a compiler

                values = conv_pool(values, layer)
                del layers[0]
            else:
                values = layer(values)
        return values

    @staticmethod
    def logits(outputs: Tensor) -> Tensor:
        # One sigmoid unit is a softmax over (0, z).
        return functional.pad(outputs, (1, 0)) if outputs.shape[1] == 1 else outputs

    def penalty(self) -> Tensor | int:
        weights = (
            (self.trained.get_parameter(f"{at}.weight"), l2) for at, l2 in self.penalties.items()
        )
        return sum(l2 * weight.square().sum() for weight, l2 in weights)
