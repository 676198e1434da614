"""Times parts of stages by themselves, on small and large generated inputs."""

import time
from multiprocessing import Pool

import cv2
import numpy as np

from benchmarks.bench import Bench, Figure, Line
from cxr_ray.data.duplicates import THUMBNAIL_SIZE, find_twins
from cxr_ray.data.phantom import phantom
from cxr_ray.scoring.intervals import bootstrap


def generate(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return phantom(rng, rng, "normal", THUMBNAIL_SIZE)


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
            films[at] = film
    for at in range(planted):  # brightened, and every other one cropped by 3%
        part = films[at, 1:-1, 1:-1] if at % 2 else films[at]
        resized = cv2.resize(part, films.shape[1:], interpolation=cv2.INTER_CUBIC)
        films[count - planted + at] = cv2.convertScaleAbs(resized, alpha=1.1)

    started = time.perf_counter()
    first = find_twins(films)
    seconds = time.perf_counter() - started
    found = np.sum(first[-planted:] == first[:planted])
    false = np.sum(first[:-planted] != np.arange(count - planted))
    return Line(
        f"twins, {count:,} films: {found} of {planted}, {false} false", Figure(seconds, "s")
    )
