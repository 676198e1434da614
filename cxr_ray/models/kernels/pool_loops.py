"""The compiled loops of `conv_pool`. Arrays are (film, row, column, channel).

Numba has no bfloat16, so maps of either precision come as their bits, in signed integers.
"""

from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cxr_ray.models.kernels import patch_sums
from cxr_ray.models.kernels.patch_sums import add_patches

Array = NDArray[Any]
_TILE = 8  # pooled pixels a side, whose patches stay in the nearest cache


def _compiled(loop: Any, *constants: int) -> Any:
    # A cache file each, or workers race for one. Numba would not see an edit to what a loop calls.
    called = crc32(Path(patch_sums.__file__).read_bytes())
    loop.__qualname__ = "_".join(map(str, (loop.__name__, *constants, called)))
    return njit(loop, nogil=True, cache=True)


@cache
def pool_loop(bits: int) -> Any:
    """Writes each 2 x 2 block's maximum, and which corner was the first to hold it."""
    integer, magnitude = np.dtype(f"i{bits // 8}").type, (1 << bits - 1) - 1

    def pool(maps: Array, pooled: Array, corners: Array) -> None:
        def ordered(value: Any) -> Any:  # and back again
            return integer(value ^ (value >> bits - 1) & magnitude)

        for film, row, column in np.ndindex(pooled.shape[:3]):
            y, x = 2 * row, 2 * column
            for unit in range(pooled.shape[3]):
                a, b = ordered(maps[film, y, x, unit]), ordered(maps[film, y, x + 1, unit])
                c, d = ordered(maps[film, y + 1, x, unit]), ordered(maps[film, y + 1, x + 1, unit])
                upper, lower = max(a, b), max(c, d)
                pooled[film, row, column, unit] = ordered(max(upper, lower))
                corners[film, row, column, unit] = 2 + (d > c) if lower > upper else int(b > a)

    return _compiled(pool, bits)


@cache
def backward_loop(channels: int, bits: int) -> Any:
    """A filter's gradient sums the patches where it won; a patch's, the filters that won there."""
    run, shift = 3 * channels, 32 - bits
    rounding = (1 << shift) // 2

    def backward(
        upstream: Array, corners: Array, maps: Array, weight: Array,
        to_maps: Array, to_weight: Array, to_bias: Array,
    ) -> None:  # fmt: skip
        films, rows, columns, units = upstream.shape
        line = maps.shape[2] * channels
        offsets = np.array([0, channels, line, line + channels])  # of the four corners' patches
        live = np.zeros(units, np.uint32)
        # The terms of each filter's sum in one tile, and of each corner's under one pooled pixel.
        counts, corner_counts = np.zeros(units, np.uint32), np.zeros(4, np.uint32)
        starts, corner_starts = np.zeros((units, _TILE**2), np.intp), np.zeros((4, units), np.intp)
        shares, corner_shares = np.zeros(starts.shape, np.float32), np.zeros((4, units), np.float32)
        room = np.zeros(maps[0].size + 16, np.float32)
        sums = room[-room.ctypes.data % 64 // 4 :][: maps[0].size]  # on a cache line's edge
        for film in range(films):
            for down, across in np.ndindex(-(-rows // _TILE), -(-columns // _TILE)):
                counts[:] = 0
                for row in range(down * _TILE, min(rows, (down + 1) * _TILE)):
                    for column in range(across * _TILE, min(columns, (across + 1) * _TILE)):
                        count = 0
                        for unit in range(units):  # with no branch, which would be mispredicted
                            live[np.uint64(count)] = unit
                            count += np.uint32(upstream[film, row, column, unit] << shift + 1) != 0
                        corner_counts[:] = 0
                        first = 2 * row * line + 2 * column * channels
                        for at in range(count):
                            unit = live[at]
                            word = np.int32(upstream[film, row, column, unit] << shift)
                            share, corner = word.view(np.float32), corners[film, row, column, unit]
                            to_bias[unit] += share
                            own, other = counts[unit], corner_counts[corner]
                            starts[unit, own] = first + offsets[corner]
                            corner_starts[corner, other] = unit * 3 * run
                            shares[unit, own] = corner_shares[corner, other] = share
                            counts[unit], corner_counts[corner] = own + 1, other + 1
                        for k in range(4):
                            terms = corner_starts[k], corner_shares[k], corner_counts[k]
                            add_patches(run, (sums, first + offsets[k], line), (weight, run), terms)
                for unit in range(units):
                    terms = starts[unit], shares[unit], counts[unit]
                    add_patches(run, (to_weight, unit * 3 * run, run), (maps[film], line), terms)
            done, words = to_maps[film].reshape(-1), sums.view(np.int32)
            for at in range(len(words)):
                done[at], words[at] = words[at] + rounding >> shift, 0

    return _compiled(backward, channels, bits)
