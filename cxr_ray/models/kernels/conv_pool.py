"""A 3 x 3 convolution and the max pooling after it, with a backward pass that skips the zeros.

Pooling sends a gradient to one pixel in four, and ReLU and dropout silence over half of those. A
dense backward pass, two thirds of training's arithmetic, so spends nine tenths of it on zeros.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cxr_ray.models.kernels.pool_loops import Array, backward_loop, pool_loop

_FORWARD_VALUES = 1 << 21  # a slice's unpooled maps then stay in the processor's cache
_BACKWARD_VALUES = 1 << 18  # a thread's portion
_INTEGERS = {torch.float32: torch.int32, torch.bfloat16: torch.int16}


def conv_pool(maps: Tensor, convolution: nn.Conv2d) -> Tensor:
    _check(maps, convolution)
    if border := int(convolution.padding[0]):
        maps = functional.pad(maps, [border] * 4)
    kind = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
    inputs = (own.to(kind) for own in (maps, *convolution.parameters()))
    pooled: Tensor = _ConvPool.apply(*inputs)
    return pooled


def _check(maps: Tensor, convolution: nn.Conv2d) -> None:
    """The loops check no bounds, so anything else would read and write stray memory.

    They also take channels-last memory, which `_bits` makes of any layout.
    """
    plain = (convolution.kernel_size, convolution.stride, convolution.dilation, convolution.groups)
    if plain != ((3, 3), (1, 1), (1, 1), 1) or convolution.bias is None:
        raise ValueError(f"takes a plain 3 x 3 convolution with a bias, not {convolution}")
    if convolution.padding not in ((0, 0), (1, 1)) or convolution.padding_mode != "zeros":
        raise ValueError(f"takes no padding or one pixel of zeros, not {convolution}")
    if not maps.is_cpu or maps.ndim != 4 or maps.shape[1] != convolution.in_channels:
        raise ValueError(f"takes maps of {convolution.in_channels} channels on the CPU")
    if not len(maps) or min(maps.shape[2:]) + 2 * int(convolution.padding[0]) < 4:
        raise ValueError(f"takes maps that leave a pixel after pooling, not {list(maps.shape)}")


class _ConvPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        shape = (len(maps), len(weight), maps.shape[2] // 2 - 1, maps.shape[3] // 2 - 1)
        pooled = torch.empty(shape, dtype=maps.dtype, memory_format=torch.channels_last)
        values = _bits(pooled)
        corners = torch.empty(values.shape, dtype=torch.uint8)
        pool = pool_loop(8 * maps.itemsize)
        for own in _slices(maps, weight, _FORWARD_VALUES):
            whole = functional.conv2d(maps[own], weight, bias)
            pool(_bits(whole), values[own], corners[own].numpy())
        ctx.save_for_backward(maps, weight, corners)
        return pooled

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps, weight, corners = ctx.saved_tensors
        slices = _slices(maps, weight, _BACKWARD_VALUES)
        to_maps = torch.empty_like(maps, memory_format=torch.channels_last)
        # Each slice sums on its own, so the number of threads does not change the result.
        to_weight = torch.zeros(len(slices), len(weight), 3, 3, maps.shape[1])
        to_bias = torch.zeros(len(slices), len(weight))
        gradients, inputs, filters, outputs = map(_bits, (upstream, maps, weight, to_maps))
        loop = backward_loop(maps.shape[1], 8 * maps.itemsize)

        def spread(own: slice, *sums: Array) -> None:
            loop(gradients[own], corners[own].numpy(), inputs[own], filters, outputs[own], *sums)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(spread, slices, to_weight.numpy(), to_bias.numpy()))
        return to_maps, to_weight.sum(0).permute(0, 3, 1, 2), to_bias.sum(0)


def _slices(maps: Tensor, weight: Tensor, values: int) -> list[slice]:
    step = max(1, values // (len(weight) * maps[0, 0].numel()))
    return [slice(start, start + step) for start in range(0, len(maps), step)]


def _bits(values: Tensor) -> Array:
    """Shares the memory of a channels-last tensor."""
    return values.detach().permute(0, 2, 3, 1).contiguous().view(_INTEGERS[values.dtype]).numpy()
