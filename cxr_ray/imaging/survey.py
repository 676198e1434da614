"""Which values belong to the film, and which to hot pixels, burnt-in markers and padding."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cxr_ray.errors import UnreadableFilm

_GRID = 128  # samples along a side, at most
# Far enough to reach a letter's stroke from its soft edge.
_AROUND = {(y * reach, x * reach) for y, x, reach in product((-1, 0, 1), (-1, 0, 1), (1, 4))}


class Survey(NamedTuple):
    values: NDArray[Any]  # a sample of the pixels
    weights: NDArray[Any]  # how surely each shows the chest
    low: float
    high: float


def survey(pixels: NDArray[Any], padding: NDArray[np.bool_] | None = None) -> Survey:
    """Outliers fade out with distance, so no value of a marker makes the result jump."""
    height, width = pixels.shape
    rows, columns = (np.linspace(0, n - 1, min(n, _GRID)).astype(int) for n in (height, width))

    def sample(array: NDArray[Any], y: int = 0, x: int = 0) -> NDArray[Any]:
        at = np.ix_((rows + y).clip(0, height - 1), (columns + x).clip(0, width - 1))
        return np.asarray(array[at])

    known = np.isfinite(sample(pixels))
    if known.mean() < 0.5:
        raise UnreadableFilm("damaged or truncated: most pixels are not numbers")
    if padding is not None and (known & ~sample(padding)).any():
        known &= ~sample(padding)
    values = sample(pixels)[known].astype(np.float64)
    around = np.stack([sample(pixels, *offset) for offset in _AROUND])
    darkest, brightest = (end.reduce(around)[known].astype(float) for end in (np.fmin, np.fmax))

    # Anatomy lies on slopes. A flat area or a lone pixel is the extreme of its neighbourhood.
    weights = np.where((darkest < values) & (values < brightest), 1, 1e-6)
    # The middle of the picture gives the scale, as padding and markers keep to the edges.
    middle = np.outer(np.hanning(len(rows)), np.hanning(len(columns)))[known] + 1e-6
    low, high = _bulk(values, weights * middle**1.5, tail=0.1)
    weights *= _fade(np.maximum(low - darkest, brightest - high), 2 * (high - low))
    # The soft edge of a letter is a slope too, but steeper than any in the body.
    steps = brightest - darkest
    weights *= _fade(steps, max(0.7 * (high - low), _bulk(steps, weights * middle, tail=0.5)[0]))
    # The range is that of the bulk, and of what lies close to it.
    low, high = _bulk(values, weights, tail=0.01)
    near = _fade(np.maximum(low - darkest, brightest - high), 0.15 * (high - low))
    bulk = values.clip(low, high)
    ends = bulk + (values - bulk) * np.where(near > 1e-6, near, 0)
    return Survey(values, weights * middle, float(ends.min()), float(ends.max()))


def _bulk(values: NDArray[Any], weights: NDArray[Any], tail: float) -> tuple[float, float]:
    low, high = np.quantile(values, (tail, 1 - tail), weights=weights, method="inverted_cdf")
    return float(low), float(high)


def _fade(distances: NDArray[Any], reach: float) -> NDArray[Any]:
    """1 within reach, and next to nothing from twice as far. A flat picture has no outliers."""
    if not reach:
        return np.ones_like(distances)
    return np.asarray(np.interp(distances / reach, (1, 2), (1, 1e-9)))
