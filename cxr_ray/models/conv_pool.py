"""A 3 x 3 convolution and the max pooling after it, with a backward pass that skips the zeros.

Pooling sends a gradient to one pixel in four, and ReLU and dropout silence over half of those. A
dense backward pass, two thirds of training's arithmetic, so spends nine tenths of it on zeros.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit, uint64
from torch import Tensor, nn
from torch.nn import functional

_SLICE_VALUES = 1 << 21  # a slice's unpooled maps then stay in the processor's cache


def conv_pool(maps: Tensor, convolution: nn.Conv2d) -> Tensor:
    if border := int(convolution.padding[0]):
        maps = functional.pad(maps, [border] * 4)
    pooled: Tensor = _ConvPool.apply(maps, convolution.weight, convolution.bias)
    return pooled


class _ConvPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.step = max(1, _SLICE_VALUES // (len(weight) * maps[0, 0].numel()))
        slices = (functional.conv2d(part, weight, bias) for part in maps.split(ctx.step))
        pooled = [functional.max_pool2d_with_indices(part, [2, 2]) for part in slices]
        ctx.winners = [winners for _, winners in pooled]
        return torch.cat([values for values, _ in pooled])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps, weight, upstream = map(_by_pixel, (*ctx.saved_tensors, upstream))
        # Each slice sums on its own, so the number of threads does not change the result.
        to_maps = torch.empty_like(maps)
        to_weight = weight.new_zeros(len(ctx.winners), *weight.shape)
        to_bias = weight.new_zeros(len(ctx.winners), len(weight))
        kernel = _kernel(maps.shape[3])

        def spread(index: int) -> None:
            own = slice(index * ctx.step, (index + 1) * ctx.step)
            lines = (maps[own], weight, to_maps[own], to_weight[index])
            winners = _by_pixel(ctx.winners[index]).numpy()
            arrays = (part.flatten(2).numpy() for part in lines)
            kernel(upstream[own].numpy(), winners, *arrays, to_bias[index].numpy())

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(spread, range(len(ctx.winners))))
        return to_maps.permute(0, 3, 1, 2), to_weight.sum(0).permute(0, 3, 1, 2), to_bias.sum(0)


def _by_pixel(values: Tensor) -> Tensor:
    return values.detach().permute(0, 2, 3, 1).contiguous()


@cache
def _kernel(channels: int) -> Any:
    """Compiled for each width, as loops of a known length run half as fast again."""
    run = 3 * channels  # channels lie side by side, so a line of a patch is one run of values

    def spread(upstream, winners, maps, weight, to_maps, to_weight, to_bias):  # type: ignore[no-untyped-def]
        width = maps.shape[2] // channels - 2
        to_maps[:] = 0
        live = np.zeros(len(weight), np.uint64)
        for film, row, column in np.ndindex(upstream.shape[:3]):
            count = 0
            for unit in range(len(weight)):  # with no branch, which would often be mispredicted
                live[uint64(count)] = unit
                count += upstream[film, row, column, unit] != 0
            for at_live in range(count):
                unit = live[at_live]
                share = upstream[film, row, column, unit]
                to_bias[unit] += share
                winner = winners[film, row, column, unit]
                top = 2 * row + (winner >= (2 * row + 1) * width)
                # An unsigned index cannot count from the end, which lets the loops vectorise.
                left = uint64((winner - top * width) * channels)
                for line in range(3):
                    y = uint64(top + line)
                    for at in range(run):
                        to_weight[unit, line, at] += share * maps[film, y, left + uint64(at)]
                    for at in range(run):
                        to_maps[film, y, left + uint64(at)] += share * weight[unit, line, at]

    spread.__qualname__ = f"spread_{channels}"  # a cache file each, or workers race for one
    return njit(spread, nogil=True, fastmath={"contract"}, cache=True)
