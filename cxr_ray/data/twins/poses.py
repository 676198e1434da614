"""Finds where the chest lies in each thumbnail, so that copies can be seen in the same pose.

A pose is a map from an upright chest to the thumbnail. It need not be right: it is enough that a
film and its copy get the same one.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from itertools import chain, islice, product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from cxr_ray.data.twins.alignment import Floats, Maps, Thumbnails, picture, to_pixels, unit

SIDE = 24  # of a relief
_LAYER_SIDE = 32
_BLOCK = 128
_FILMS_AVERAGED = 200
_ALIKE_GUESSES = 0.7
_FAINT = 4  # gray levels of an outline that is not worth raising to full contrast
_STEPS = 5
_DAMPING = 0.7

_Y, _X = ((np.indices((SIDE, SIDE)) + 0.5) * 2 / SIDE - 1).astype(np.float32)
# The corners count for nothing, as that is where a turned copy has its fill.
WINDOW = np.clip((1.05 - np.hypot(_X, _Y)) / 0.3, 0, 1)

Rows = NDArray[np.intp]
Guess = tuple[Maps, Floats]  # for each film a pose within its frame, and -1 if it is a negative


def move(degrees: float, zoom: float = 1, x: float = 0, y: float = 0) -> Maps:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return np.asarray(turn @ [[zoom, 0, x], [0, zoom, y], [0, 0, 1]])


_ZOOMS = (0.6, 0.7, 0.82, 0.95, 1.1)
_SHIFTS = (np.linspace(-0.3, 0.3, 7), np.linspace(-0.5, 0.3, 9))
_UPRIGHT = np.array([move(*start) for start in product(range(-16, 17, 8), _ZOOMS, *_SHIFTS)])
_STARTS = np.concatenate([move(90 * quarter) @ _UPRIGHT for quarter in range(4)])


def in_blocks(
    work: Callable[[slice], Any], count: int, pool: Executor, size: int = _BLOCK
) -> list[Any]:
    """The blocks are of one size, so that rounding does not depend on the number of threads."""
    return list(pool.map(work, (slice(at, at + size) for at in range(0, count, size))))


class Chests:
    """Fits the set's mean chest to each film.

    `fits` has the correlation with it in each of the `poses`, which is below 0 for a negative.
    `frames` has the poses that only trim the fill.
    """

    def __init__(self, films: list[Thumbnails], pool: Executor) -> None:
        self._pool = pool
        self._layers, self.frames = map(np.array, zip(*map(_without_fill, films), strict=True))
        rows = np.arange(len(films))
        # Two dark lungs that lean together, until the set's own mean chest takes their place.
        lungs = np.float32(np.hypot((abs(_X) - 0.48 - 0.2 * _Y) / 0.3, (_Y + 0.05) / 0.75) < 1)
        self._chest = _MeanChest(4 * (_blur(lungs, 2) - _blur(lungs, 1)))
        sample = rows[:: -(-len(rows) // _FILMS_AVERAGED)]
        for _ in range(2):
            poses, fits = self._fit(sample, next(self._guesses(sample)))
            reliefs, shown = self.relief(sample, poses)
            total = np.tensordot(np.sign(fits), reliefs, 1) + self._chest.relief
            self._chest = _MeanChest(total / (shown.sum(axis=0) + 1))

        def best(block: slice) -> tuple[Maps, Floats]:
            return self._fit(rows[block], next(self._guesses(rows[block])))

        self.poses, self.fits = map(
            np.concatenate, zip(*in_blocks(best, len(rows), pool), strict=True)
        )

    def other_poses(self, rows: Rows, count: int) -> list[Maps]:
        """For each of these films, that many more poses in which the mean chest fits it."""

        def work(block: slice) -> Maps:
            guesses = islice(self._guesses(rows[block]), 1, 1 + count)
            return np.stack([self._fit(rows[block], guess)[0] for guess in guesses], axis=1)

        return list(chain(*in_blocks(work, len(rows), self._pool)))

    def polarities(self) -> Floats:
        """Above 0 if bone is bright. Where the fit is poor, a chest's bright middle tells."""
        gray, shown = self._layers[:, 0], self._layers[:, 1] / np.float32(255)
        radius = np.hypot(*(np.indices(gray.shape[1:]) + 0.5) * 2 / _LAYER_SIDE - 1)
        middle, rim, whole = (
            (gray * part).sum((1, 2)) / ((shown * part).sum((1, 2)) + 1e-6)
            for part in (radius < 0.3, radius > 0.5, 1)
        )
        spread = (gray - shown * whole[:, None, None]).std((1, 2)) + 1e-6
        return np.asarray(self.fits * abs(self.fits) ** 3 + (middle - rim) / spread / 2)

    def relief(self, rows: Rows, poses: Maps) -> tuple[Floats, Floats]:
        """Each film's outlines in that pose, at even contrast; and how much of a pixel shows."""
        layers = self._layers[rows].astype(np.float32)
        gray, shown = _warp(layers[:, 0], poses), _warp(layers[:, 1] / 255, poses)

        def mean(weighted: NDArray[Any], sigma: float) -> Floats:
            return _blur(weighted, sigma) / (_blur(shown, sigma) + 1e-6)

        detail = mean(gray, 0.7) - mean(gray, 2)
        strength = np.sqrt(mean(shown * detail**2, 4) + _FAINT**2)
        return np.asarray(shown * detail / strength), shown

    def own_relief(self, rows: Rows, poses: Maps) -> Floats:
        """The relief less the mean chest, so that a part which is cut off sets no film apart."""
        reliefs, shown = self.relief(rows, poses)
        mean = self._chest.relief * shown
        amount = (reliefs * mean * WINDOW).sum((1, 2)) / ((mean**2 * WINDOW).sum((1, 2)) + 1e-6)
        own = reliefs - mean * amount[:, None, None]
        # Capped, so that films with the same caption are not nearest to one another.
        return np.asarray(np.tanh(own / (abs(own * WINDOW).mean((1, 2), keepdims=True) + 1e-6)))

    def _guesses(self, rows: Rows) -> Iterator[Guess]:
        return self._chest.guesses(self.relief(rows, self.frames[rows])[0])

    def _fit(self, rows: Rows, guess: Guess) -> tuple[Maps, Floats]:
        starts, signs = guess
        poses = self.frames[rows] @ starts
        for _ in range(_STEPS):
            reliefs, shown = self.relief(rows, poses)
            poses = poses @ self._chest.step(reliefs * signs[:, None, None], shown)
        return poses, self._chest.correlate(reliefs)


class _MeanChest:
    def __init__(self, relief: Floats) -> None:
        # Symmetry gives a mirrored copy the mirrored pose.
        self.relief = chest = (relief + relief[:, ::-1]) / 2
        upright = _warp([chest * WINDOW] * len(_UPRIGHT), np.linalg.inv(_UPRIGHT))
        looks = np.concatenate([np.rot90(upright, -quarter, (1, 2)) for quarter in range(4)])
        self._looks = unit(_flat(looks))
        down, right = np.gradient(chest, 2 / SIDE)
        changes = [slope * lever for slope in (right, down) for lever in (_X, _Y, 1)]
        self._changes = _flat(np.array([*changes, chest]))

    def guesses(self, reliefs: Floats) -> Iterator[Guess]:
        """The starting poses that match best and differ from one another."""
        scores = _flat(reliefs) @ self._looks.T
        while True:
            best = abs(scores).argmax(axis=1)
            yield _STARTS[best], np.sign(scores[np.arange(len(best)), best])
            scores *= abs(self._looks[best] @ self._looks.T) < _ALIKE_GUESSES

    def step(self, reliefs: Floats, shown: Floats) -> Maps:
        """A Gauss-Newton step: a relief is some of the chest and of its six affine changes."""
        weighted = self._changes * WINDOW.ravel()
        normal = _flat(shown) @ (weighted[:, None] * self._changes).reshape(49, -1).T
        normal = normal.reshape(-1, 7, 7) + np.eye(7)
        amounts = np.linalg.solve(normal, (_flat(reliefs) @ weighted.T)[..., None])
        step = np.clip(_DAMPING * amounts[:, :6] / np.maximum(amounts[:, 6:], 0.3), -0.1, 0.1)
        return np.asarray(np.eye(3) - np.eye(3, 2) @ step.reshape(-1, 2, 3))

    def correlate(self, reliefs: Floats) -> Floats:
        root = np.sqrt(WINDOW)
        return unit(_flat(reliefs * root)) @ unit((self.relief * root).ravel())


def _without_fill(film: Thumbnails) -> tuple[Thumbnails, Maps]:
    """Small layers of the picture and of where it shows, and the pose of the box around it."""
    shown = picture(film)
    x, y, wide, high = np.array(
        cv2.boundingRect(shown) if shown.any() else (0, 0, *film.shape)
    ) / len(film)
    frame = np.array([[wide, 0, 2 * x + wide - 1], [0, high, 2 * y + high - 1], [0, 0, 1]])
    layers = [cv2.resize(layer * shown, (_LAYER_SIDE, _LAYER_SIDE)) for layer in (film, 255)]
    return np.array(layers), frame


def _flat(images: Floats) -> Floats:
    return images.reshape(len(images), -1)


def _warp(images: Any, poses: Maps) -> Floats:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pairs = zip(images, to_pixels(poses, SIDE, len(images[0]))[:, :2], strict=True)
    return np.array([cv2.warpAffine(*pair, (SIDE, SIDE), flags=flags) for pair in pairs])


def _blur(images: Any, sigma: float) -> Floats:
    """As two matrix products, which take a whole stack at once."""
    weights = np.exp(-0.5 * ((_X - _Y) * SIDE / 2 / sigma) ** 2) / (2 * np.pi * sigma**2) ** 0.5
    weights[weights < 1e-6] = 0  # products of tiny numbers are slow
    return np.asarray(weights @ images @ weights)
