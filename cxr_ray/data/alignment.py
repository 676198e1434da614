"""Lays one thumbnail on another and compares their fine detail (ribs, markers, wires).

Two exposures do not share that detail, however alike the chests are.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

_EDGE = 4  # pixels ignored on each side, where frames and captions change
_FLAT = 2  # gray levels by which JPEG makes a fill vary
_LEAST_OVERLAP = 500  # pixels
_ALIGNMENT_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3)
_UNSETTLED = (0.25, 0.8)  # correlations at which a poor guess may need aligning twice
_SMOOTH = (0.45, 0.6)  # correlation of neighbouring pixels' texture; 0.2 in a real film
_AROUND = np.ones((3, 3), np.uint8)

Thumbnails = NDArray[np.uint8]
Floats = NDArray[np.float32]
Maps = NDArray[np.floating[Any]]  # affine, 3 by 3, between squares measured from -1 to 1


class Overlay(NamedTuple):
    """How one film lies on another."""

    map: Maps  # from a point of the one to the same point of the other
    sign: int  # -1 if one is the other's negative


def picture(film: Thumbnails) -> Thumbnails:
    """1 for the radiograph, and 0 in and beside fill: flat parts of the same gray as a corner."""
    grays = np.zeros(256, np.uint8)
    for gray in film[:: len(film) - 1, :: len(film) - 1].ravel().tolist():
        grays[max(gray - _FLAT, 0) : gray + _FLAT + 1] = 1
    flat = cv2.morphologyEx(film, cv2.MORPH_GRADIENT, _AROUND) <= _FLAT
    fill = np.asarray(cv2.LUT(film, grays), np.uint8) & flat
    return np.asarray(1 - cv2.dilate(fill, _AROUND, iterations=2), np.uint8)


def to_pixels(maps: Maps, side: int, other_side: int) -> Maps:
    """The same maps, from the pixels of one square to those of another."""
    return np.asarray(np.linalg.inv(_grid(other_side)) @ maps @ _grid(side))


def _grid(side: int) -> Maps:
    return np.array([[2 / side, 0, 1 / side - 1], [0, 2 / side, 1 / side - 1], [0, 0, 1]])


def compare(one: Thumbnails, other: Thumbnails, guess: Overlay) -> tuple[float, Overlay]:
    """The correlation of fine detail once the guess is made exact, and the exact overlay."""
    # The film that shows the chest larger is the one resampled, as it has detail to spare.
    swap = abs(np.linalg.det(guess.map)) < 1
    fixed, moving = (other, one) if swap else (one, other)
    start = np.linalg.inv(guess.map) if swap else guess.map
    moving = moving if guess.sign > 0 else ~moving
    correlation, exact = _align(fixed, moving, start)
    if _UNSETTLED[0] < correlation < _UNSETTLED[1]:
        second, better = _align(fixed, moving, exact)
        if second > correlation:
            correlation, exact = second, better
    return correlation, Overlay(np.linalg.inv(exact) if swap else exact, guess.sign)


def _align(fixed: Thumbnails, moving: Thumbnails, start: Maps) -> tuple[float, Maps]:
    side, half = len(fixed), len(fixed) // 2
    inner = np.zeros_like(fixed)
    inner[_EDGE:-_EDGE, _EDGE:-_EDGE] = 1
    shown, moving_shown = picture(fixed) & inner, picture(moving) & inner

    def lay(where: Maps) -> tuple[Floats, Thumbnails]:
        warp, inverse = to_pixels(where, side, side)[:2], cv2.WARP_INVERSE_MAP
        laid = cv2.warpAffine(
            moving.astype(np.float32),
            warp,
            fixed.shape,
            flags=cv2.INTER_CUBIC | inverse,
            borderMode=cv2.BORDER_REPLICATE,
        )
        laid_shown = cv2.warpAffine(moving_shown, warp, fixed.shape, flags=inverse)
        return np.asarray(laid), shown & np.asarray(laid_shown)

    laid, both = lay(start)
    # Aligned at half size, and only where both films show: shared fill must not guide it.
    weight = _halve(both)
    spread = _blur(weight, 3) + 1e-6
    coarse = (_halve(film * both) for film in (fixed, laid))
    target, source = (film - weight * _blur(film, 3) / spread for film in coarse)
    warp, mask = np.eye(2, 3, dtype=np.float32), (weight == 1).astype(np.uint8)
    try:
        cv2.findTransformECC(target, source, warp, cv2.MOTION_AFFINE, _ALIGNMENT_STOP, mask, 3)
    except cv2.error:  # nothing in common to align on
        return 0.0, start
    exact = start @ _grid(half) @ np.vstack([warp, [0, 0, 1]]) @ np.linalg.inv(_grid(half))
    laid, both = lay(exact)
    if both.sum() < _LEAST_OVERLAP:
        return 0.0, start
    one, other = (unit((_texture(film) * both).ravel()) for film in (laid, fixed))
    # Films stored smaller than the thumbnail have less detail to differ in, so must agree better.
    smoothness = min(film[1:] @ film[:-1] + film[side:] @ film[:-side] for film in (one, other)) / 2
    return float(np.maximum(one @ other, 0) ** np.interp(smoothness, _SMOOTH, (1, 2.5))), exact


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))


def _texture(film: NDArray[Any]) -> Floats:
    """The finest detail, at even strength: bold edges, which all chests share, get no more say.

    Detail of about a gray level stays faint, as JPEG makes as much up.
    """
    fine = film.astype(np.float32)
    for _ in range(2):
        fine -= _blur(fine, 1)
    return np.asarray(fine / np.sqrt(_blur(fine * fine, 2) + 2))


def _blur(film: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(film, (0, 0), sigma))


def _halve(film: NDArray[Any]) -> Floats:
    return np.asarray(cv2.resize(film.astype(np.float32), None, fx=0.5, fy=0.5))
