"""One convention for gray levels, and the limits on what is decoded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxr_ray.errors import UnreadableFilm
from cxr_ray.imaging.survey import survey

MAX_PIXELS = 100_000_000  # a 43 cm detector at 100 µm has 18 million
MAX_FILE_BYTES = 1 << 30
_DEPTHS = (1, 8, 10, 12, 14, 16)  # 1 is for floats from 0 to 1
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def check_pixel_count(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableFilm(f"too large: {width} x {height} is over {MAX_PIXELS:,} pixels")


def to_eight_bits(
    values: NDArray[Any], padding: NDArray[np.bool_] | None = None
) -> NDArray[np.uint8]:
    """Gray or RGB values on any scale, as gray levels. Markers and padding set no limit."""
    if values.ndim == 3:
        values = values @ _LUMA
    film = survey(values, padding)
    return scale(values, *black_and_white(film.low, film.high))


def black_and_white(low: float, high: float, bits: int = 16) -> tuple[float, float]:
    """The values to show as black and as white, for a film that runs from `low` to `high`.

    A film that fills most of a usual bit depth, or of its declared `bits`, is scaled by that
    depth and so equals its 8-bit copy. Any other is stretched. One fades into the other, so that
    like films never come out unlike.
    """
    black, white = low, high
    for top in (2**depth - 1 for depth in (*_DEPTHS, bits)):
        fills = np.interp((high - low) / top, (0.5, 0.7), (0, 1))
        fits = np.interp(max(-low, high - top) / top, (0, 0.2), (1, 0))
        black = min(black, low - float(fills * fits) * low)
        white = max(white, high + float(fills * fits) * (top - high))
    return black, white


def scale(values: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    gain = 255 / ((white - black) or 1)
    single = np.can_cast(values.dtype, np.float32) and 1e-30 < gain < 1e30
    levels: NDArray[np.floating[Any]] = values.astype(np.float32 if single else np.float64)
    levels -= black
    levels *= gain
    if values.dtype.kind == "f":
        levels[np.isnan(levels)] = 0
    np.rint(levels.clip(0, 255, out=levels), out=levels)
    return levels.astype(np.uint8)
