"""Lays one thumbnail on another and compares their fine detail (ribs, markers, wires).

Two exposures do not share that detail, however alike the chests are.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

_EDGE = 4  # pixels ignored on each side, where frames and captions change
_FLAT = 2  # gray levels by which JPEG makes a fill vary
_MARK = 2.5  # how many times as bold a caption is as what lies under it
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
    pair = _Pair(fixed, moving if guess.sign > 0 else ~moving)
    where = np.linalg.inv(guess.map) if swap else guess.map
    laid, best = pair.lay(where), 0.0
    for blur in (3, 1):
        try:
            nearer = where @ pair.align(laid, blur)
        except cv2.error:  # nothing in common to align on
            break
        laid = pair.lay(nearer)
        if (correlation := pair.correlate(laid)) > best:
            best, where = correlation, nearer
        if not _UNSETTLED[0] < best < _UNSETTLED[1]:
            break
    return best, Overlay(np.linalg.inv(where) if swap else where, guess.sign)


class _Laid(NamedTuple):
    pixels: Floats
    texture: Floats
    compared: Thumbnails  # 1 where both films show the radiograph


class _Pair:
    def __init__(self, fixed: Thumbnails, moving: Thumbnails) -> None:
        self._fixed, self._moving = fixed, moving.astype(np.float32)
        self._texture, self._strength = _texture(fixed)
        inner = np.zeros_like(fixed)
        inner[_EDGE:-_EDGE, _EDGE:-_EDGE] = 1
        self._shown, self._moving_shown = picture(fixed) & inner, picture(moving) & inner

    def lay(self, where: Maps) -> _Laid:
        size, inverse = self._fixed.shape, cv2.WARP_INVERSE_MAP
        warp = to_pixels(where, size[0], size[0])[:2]
        cubic, border = cv2.INTER_CUBIC | inverse, cv2.BORDER_REPLICATE
        pixels = np.asarray(cv2.warpAffine(self._moving, warp, size, None, cubic, border), "f")
        both = self._shown & np.asarray(
            cv2.warpAffine(self._moving_shown, warp, size, None, inverse)
        )
        texture, strength = _texture(pixels)
        # What is far bolder in one film is a caption or an arrow that was added to it.
        bolder = np.log(strength / self._strength)
        unmarked = abs(bolder - cv2.mean(bolder, both)[0]) < np.log(_MARK)
        return _Laid(
            pixels, texture, both & np.asarray(cv2.erode(unmarked.view(np.uint8), _AROUND))
        )

    def align(self, laid: _Laid, blur: int) -> Maps:
        """The correction to a laid film's map, found at half size. Raises cv2.error if none is."""
        weight = _halve(laid.compared)
        spread = _blur(weight, 3) + 1e-6

        def outlines(film: NDArray[Any]) -> Floats:
            small = _halve(film * laid.compared)
            detail = small - weight * _blur(small, 3) / spread
            return np.asarray(np.tanh(detail / (detail.std() + 1e-6)))

        target, source = outlines(self._fixed), outlines(laid.pixels)
        warp, mask = np.eye(2, 3, dtype=np.float32), (weight == 1).astype(np.uint8)
        cv2.findTransformECC(target, source, warp, cv2.MOTION_AFFINE, _ALIGNMENT_STOP, mask, blur)
        grid = _grid(len(weight))
        return np.asarray(grid @ np.vstack([warp, [0, 0, 1]]) @ np.linalg.inv(grid))

    def correlate(self, laid: _Laid) -> float:
        if laid.compared.sum() < _LEAST_OVERLAP:
            return 0.0
        one, other = (
            unit((film * laid.compared).ravel()) for film in (self._texture, laid.texture)
        )
        # Films stored smaller than the thumbnail have less to differ in, so must agree better.
        side = len(self._fixed)
        smooth = min(film[1:] @ film[:-1] + film[side:] @ film[:-side] for film in (one, other)) / 2
        return float(np.maximum(one @ other, 0) ** np.interp(smooth, _SMOOTH, (1, 2.5)))


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))


def _texture(film: NDArray[Any]) -> tuple[Floats, Floats]:
    """The finest detail at even strength, and the strength that it had.

    Bold edges, which all chests share, get no more say. Detail of about a gray level stays faint,
    as JPEG makes as much up.
    """
    fine = film.astype(np.float32)
    for _ in range(2):
        fine -= _blur(fine, 1)
    strength = np.sqrt(_blur(fine * fine, 2) + 2)
    return np.asarray(fine / strength), strength


def _blur(film: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(film, (0, 0), sigma))


def _halve(film: NDArray[Any]) -> Floats:
    return np.asarray(cv2.resize(film.astype(np.float32), None, fx=0.5, fy=0.5))
