"""Times the twin search on generated thumbnails, a thousand of them planted twins."""

import time
from multiprocessing import Pool

import cv2
import numpy as np

from benchmarks.bench import Bench, Figure, Line
from cxr_ray.data.duplicates import THUMBNAIL_SIZE, find_twins
from cxr_ray.data.phantom import phantom

TWINS = 1000


def generate(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return phantom(rng, rng, "normal", THUMBNAIL_SIZE)


def twins(_: Bench, count: int = 100_000) -> list[Line]:
    films = np.empty((count, THUMBNAIL_SIZE, THUMBNAIL_SIZE), np.uint8)
    with Pool() as pool:
        for at, film in enumerate(pool.imap(generate, range(count - TWINS), 500)):
            films[at] = film
    for at in range(TWINS):  # brightened, and every other one cropped by 3%
        part = films[at, 1:-1, 1:-1] if at % 2 else films[at]
        resized = cv2.resize(part, films.shape[1:], interpolation=cv2.INTER_CUBIC)
        films[count - TWINS + at] = cv2.convertScaleAbs(resized, alpha=1.1)

    started = time.perf_counter()
    first = find_twins(films)
    seconds = time.perf_counter() - started
    found = np.sum(first[-TWINS:] == first[:TWINS])
    false = np.sum(first[:-TWINS] != np.arange(count - TWINS))
    return [Line(f"{count:,} films: {found} twins found, {false} false", Figure(seconds, "s"))]
