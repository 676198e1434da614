"""Times parts of stages by themselves, on small and large generated inputs."""

import time
from multiprocessing import Pool

import cv2
import numpy as np

from benchmarks.bench import Bench, Figure, Line
from cxr_ray.data.twins.search import THUMBNAIL_SIZE, find_twins, thumbnail
from cxr_ray.scoring.intervals import bootstrap
from cxr_ray.sources.phantom import phantom

SIDE = 2 * THUMBNAIL_SIZE
COPIES = (
    lambda film: film[2:-2, 2:-2],
    np.fliplr,
    np.rot90,
    np.invert,
    lambda film: np.pad(film, SIDE // 10),
    lambda film: cv2.warpAffine(film, cv2.getRotationMatrix2D((SIDE / 2,) * 2, 10, 1), film.shape),
)


def generate(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return phantom(rng, rng, "normal", SIDE)


def twins(_: Bench) -> list[Line]:
    return [_twin_search(count, count // 100) for count in (1000, 100_000)]


def intervals(_: Bench) -> list[Line]:
    """Every metric's interval, from 2,000 draws."""
    lines, rng = [], np.random.default_rng(0)
    for count, classes in ((300, 2), (1200, 2), (30_000, 3)):
        labels, probs = rng.integers(classes, size=count), rng.dirichlet([1] * classes, count)
        started = time.perf_counter()
        bootstrap(labels, probs, rng.integers(count, size=count), 2000, 0).estimates()
        taken = Figure(time.perf_counter() - started, "s")
        lines.append(Line(f"intervals, {count:,} films in {classes} classes", taken))
    return lines


def _twin_search(count: int, planted: int) -> Line:
    films = np.empty((count, THUMBNAIL_SIZE, THUMBNAIL_SIZE), np.uint8)
    with Pool() as pool:
        for at, film in enumerate(pool.imap(generate, range(count - planted), 500)):
            films[at] = thumbnail(film)
    for at in range(planted):
        copy = np.ascontiguousarray(COPIES[at % len(COPIES)](generate(at)))
        films[count - planted + at] = thumbnail(cv2.convertScaleAbs(copy, alpha=1.1))

    started = time.perf_counter()
    first = find_twins(films)
    seconds = time.perf_counter() - started
    found = np.sum(first[-planted:] == first[:planted])
    false = np.sum(first[:-planted] != np.arange(count - planted))
    return Line(
        f"twins, {count:,} films: {found} of {planted}, {false} false", Figure(seconds, "s")
    )
