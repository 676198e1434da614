"""Stored DICOM values to gray levels: modality LUT or rescale, then VOI LUT or window.

A LUT or window counts only as far as it shows the film.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from cxr_ray.imaging.dicom.header import number, numbers
from cxr_ray.imaging.intensity import black_and_white, scale
from cxr_ray.imaging.survey import Survey, survey

_Curve = Callable[[NDArray[Any]], NDArray[Any]]


@dataclass(frozen=True)
class _Lut:
    table: NDArray[Any]
    first: int
    bits: int
    whole: bool  # one that is cut short still tells which way the levels run

    @property
    def falls(self) -> bool:
        return bool(self.table[-1] < self.table[0])

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        places = np.rint(values).astype(np.int64) - self.first
        return np.asarray(self.table.take(places, mode="clip"))

    def levels(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        ends = float(self.table.min()), float(self.table.max())
        return scale(self(values), *black_and_white(*ends, self.bits))


def gray_levels(stored: NDArray[Any], dataset: Dataset, tags: dict[str, str]) -> NDArray[np.uint8]:
    slope, intercept = number(tags, "RescaleSlope", 1) or 1, number(tags, "RescaleIntercept", 0)
    signed = stored.dtype.kind == "i"
    modality = next(iter(_luts(dataset, "ModalityLUTSequence", signed)), None)
    luts = _luts(dataset, "VOILUTSequence", not modality and (signed or intercept < 0))
    views: list[_Curve] = [lut.levels for lut in luts if lut.whole]
    views += _windows(tags)
    flipped = (modality.falls if modality else slope < 0) != bool(luts and luts[0].falls)
    bits = int(np.clip(number(tags, "BitsStored", 16), 1, 32))
    eight_bits = stored.dtype == np.uint8 and bits == 8
    if eight_bits and not views and not modality:
        return 255 - stored if flipped else stored

    film, is_ct = survey(stored, _padding(stored, tags)), tags.get("Modality") == "CT"
    if modality and not modality.whole:
        views = []  # they are in the units of a table that is lost
    elif modality and not luts:
        low, high = sorted(modality(np.array([film.low, film.high])).tolist())
        black, white = black_and_white(low, high, modality.bits)
        views.append(partial(scale, black=black, white=white))
    rescale = modality or (lambda values: values * np.float64(slope) + intercept)
    plain = (0, 255) if eight_bits else black_and_white(film.low, film.high, bits)

    def curve(values: NDArray[Any]) -> NDArray[np.uint8]:
        # Each view takes its share of what the earlier ones left, so none is dropped abruptly.
        levels, left = np.zeros(values.shape, np.float32), 1.0
        for view in views:
            if left and (share := left * _trust(view, rescale, film, is_ct)):
                levels += share * view(rescale(values))
                left -= share
        if left:
            levels += left * (255 - scale(values, *plain) if flipped else scale(values, *plain))
        return np.rint(levels).astype(np.uint8)

    if stored.dtype.kind == "f" or stored.itemsize > 2:
        return curve(stored)
    # Once for each possible value. Negative ones index from the end, which is where they lie.
    return np.asarray(curve(np.arange(256**stored.itemsize).astype(stored.dtype))[stored])


def _trust(view: _Curve, rescale: _Curve, film: Survey, is_ct: bool) -> float:
    """1 for a view that shows the film, falling to 0 for one that clips or flattens it."""
    levels, ends = (view(rescale(own)) for own in (film.values, np.array([film.low, film.high])))
    if is_ct and np.ptp(ends) == 255:  # its windows are meant to show one tissue
        return 1
    second, first = np.sort(np.bincount(levels, film.weights, 256))[-2:] / film.weights.sum()
    return min(
        float(np.interp(first, (0.3, 0.45), (1, 0))),
        float(np.interp(first + second, (0.55, 0.7), (1, 0))),
        float(np.interp(np.ptp(ends), (64, 96), (0, 1))),
    )


def _windows(tags: dict[str, str]) -> list[_Curve]:
    function = tags.get("VOILUTFunction")

    def window(centre: float, width: float, values: NDArray[Any]) -> NDArray[np.uint8]:
        if function == "SIGMOID":
            return scale(np.tanh(2 * (values - centre) / width), -1, 1)
        top = centre + width / 2 - (0 if function == "LINEAR_EXACT" else 1)
        return scale(values.astype(np.float32), centre - width / 2, top)

    pairs = zip(numbers(tags, "WindowCenter"), numbers(tags, "WindowWidth"), strict=False)
    return [partial(window, centre, width) for centre, width in pairs if width > 0]


def _luts(dataset: Dataset, keyword: str, signed: bool) -> list[_Lut]:
    """pydicom's own lookup wraps 8-bit entries round, and stops at most other flaws."""
    try:
        luts = [
            _lut(item, dataset, signed) for item in dataset[keyword].value if item.get("LUTData")
        ]
    except Exception:  # absent or malformed
        return []
    # A table of gray levels runs one way. One that goes up and down would make noise.
    return [lut for lut in luts if 0 < np.abs(np.diff(lut.table)).sum() < 1.5 * np.ptp(lut.table)]


def _lut(item: Dataset, dataset: Dataset, signed: bool) -> _Lut:
    count, first, bits = item.LUTDescriptor
    count = count % 2**16 or 2**16
    if isinstance(item.LUTData, bytes):
        order = "<u2" if dataset.original_encoding[1] else ">u2"
        table = np.frombuffer(item.LUTData, order, len(item.LUTData) // 2)
    else:
        table = np.array(item.LUTData, ndmin=1).astype(np.uint16)
    if bits <= 8 and len(table) == (count + 1) // 2 and table.max() > 255:
        table = table.astype("<u2").view(np.uint8)  # two entries in each word
    if signed and first >= 2**15:
        first -= 2**16
    return _Lut(table[:count].astype(np.float32), first, min(max(bits, 8), 16), len(table) >= count)


def _padding(stored: NDArray[Any], tags: dict[str, str]) -> NDArray[np.bool_] | None:
    prefix = {"f4": "Float", "f8": "DoubleFloat"}.get(stored.dtype.str[1:], "")
    ends = numbers(tags, f"{prefix}PixelPaddingValue")
    if not ends:
        return None
    limits = np.array(ends + numbers(tags, f"{prefix}PixelPaddingRangeLimit"))
    if not prefix:  # writers mix up signed and unsigned
        limits = limits.astype(np.int64).astype(stored.dtype)
    return np.asarray((stored >= limits.min()) & (stored <= limits.max()))
