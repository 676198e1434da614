"""One convention for gray levels, and the limits on what is decoded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxr_ray.errors import UnreadableFilm

MAX_PIXELS = 100_000_000  # a 43 cm detector at 100 µm has 18 million
MAX_FILE_BYTES = 1 << 30


def check_pixel_count(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableFilm(f"too large: {width} x {height} is over {MAX_PIXELS:,} pixels")


def to_eight_bits(values: NDArray[Any], bits: int | None = None) -> NDArray[np.uint8]:
    """Scales by the bit depth in use, so that a dim film stays dim, as its 8-bit copy would."""
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(low + high):
        raise UnreadableFilm("damaged or truncated: some pixels are not numbers")
    if low < 0 or high >= 2**16:
        return scale(values, low, high)
    if values.dtype.kind == "f" and high < 2:  # resampling may overshoot 1
        return scale(values, 0, max(high, 1))
    # A 16-bit container often holds 12 or 14 bits and does not say so.
    if bits is None or bits >= 16:
        bits = next(depth for depth in (8, 10, 12, 14, 16) if high < 2**depth)
    return scale(values, 0, 2**bits - 1)


def scale(values: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    if values.dtype == np.uint8 and (black, white) == (0, 255):
        return values
    levels = values.astype(np.float32)
    levels -= black
    levels *= 255 / ((white - black) or 1)
    return np.rint(levels.clip(0, 255, out=levels), out=levels).astype(np.uint8)
