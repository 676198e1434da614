"""Finds twins: one film saved again, cropped or brightened.

Chest films all look alike from afar, so a coarse search only proposes pairs. Each pair is then
aligned and compared on fine detail (ribs, markers, wires), which two exposures do not share.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.fft import dct
from threadpoolctl import threadpool_limits

THUMBNAIL_SIZE = 64
TWIN_CORRELATION = 0.65
# Members of two groups must all agree this well before the groups merge, which stops chains.
GROUP_CORRELATION = 0.35
_MEMBERS_COMPARED = 6

_FREQUENCIES = 7
_EDGE = 4  # thumbnail pixels ignored on each side, where frames and captions change
_SEARCHES = ((0, 3), (5, 1))  # (pixels cropped from each side of the query, neighbours taken)
_ALWAYS_CHECKED = 0.93
_NEVER_CHECKED = 0.5
_CHECK_BUDGET = 15_000
_ALIGNMENT_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3)

Thumbnails = NDArray[np.uint8]
Floats = NDArray[np.float32]


def thumbnail(pixels: NDArray[np.uint8], size: int = THUMBNAIL_SIZE) -> NDArray[np.uint8]:
    return np.asarray(cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA), np.uint8)


def find_twins(thumbnails: Thumbnails) -> NDArray[np.int64]:
    """For each film, the index of its group's first film. A film with no twin is its own."""
    founder = np.arange(len(thumbnails))
    # Equal copies are settled first, so that they cannot crowd other twins out of the search.
    first_seen: dict[int, int] = {}
    for index, film in enumerate(thumbnails):
        first = first_seen.setdefault(hash(film.tobytes()), index)
        if first != index and np.array_equal(film, thumbnails[first]):
            founder[index] = first
    distinct = np.flatnonzero(founder == np.arange(len(founder)))
    if len(distinct) < 2:
        return founder

    def correlate(pair: tuple[int, int, int]) -> float:
        return aligned_correlation(thumbnails[pair[0]], thumbnails[pair[1]], pair[2])

    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        pairs = _propose(thumbnails, distinct, pool)
        correlations = np.array(list(pool.map(correlate, pairs)))

    def agree(one: int, other: int) -> bool:
        attempts = product(((one, other), (other, one)), (crop for crop, _ in _SEARCHES))
        return any(correlate((*films, crop)) >= GROUP_CORRELATION for films, crop in attempts)

    groups = DisjointSet(distinct.tolist())
    for best in np.argsort(-correlations, kind="stable"):
        one, other, _ = pairs[best]
        if correlations[best] < TWIN_CORRELATION or groups.connected(one, other):
            continue
        members = (sorted(groups.subset(film)) for film in (one, other))
        samples = (films[:: -(-len(films) // _MEMBERS_COMPARED)] for films in members)
        if all(agree(*films) for films in product(*samples)):
            groups.merge(one, other)
    first_member = {film: min(films) for films in groups.subsets() for film in films}
    return np.array([first_member[film] for film in founder])


def aligned_correlation(whole: NDArray[np.uint8], part: NDArray[np.uint8], crop: int = 0) -> float:
    """Correlation of fine detail once `part` is laid on `whole`, first guessing a crop."""
    half = THUMBNAIL_SIZE // 2
    scale, edge = 1 - crop / half, _EDGE // 2
    offset = crop / 2 + edge * scale
    warp = np.array([[scale, 0, offset], [0, scale, offset]], np.float32)
    moving, fixed = (_detail(thumbnail(film, half), 3) for film in (whole, part))
    try:
        cv2.findTransformECC(
            fixed[edge:-edge, edge:-edge], moving, warp, cv2.MOTION_AFFINE, _ALIGNMENT_STOP, None, 1
        )  # type: ignore[call-overload]
    except cv2.error:  # nothing in common to align on
        return 0.0
    # From the half-size grid to the full one, whose pixel centres lie half a pixel apart.
    warp[:, 2] = 2 * warp[:, 2] + 0.5 - 0.5 * warp[:, :2].sum(axis=1)
    inner = part[_EDGE:-_EDGE, _EDGE:-_EDGE]
    laid = cv2.warpAffine(
        whole,
        warp,
        inner.shape,
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    one, other = (_texture(film).ravel() for film in (laid, inner))
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-6))


def _texture(film: NDArray[Any]) -> Floats:
    """The finest detail, at even strength: bold edges, which all chests share, get no more say."""
    fine = _detail(_detail(film, 1), 1)
    return np.asarray(fine / np.sqrt(cv2.GaussianBlur(fine * fine, (0, 0), 2) + 0.1))


def _detail(film: NDArray[Any], sigma: float) -> Floats:
    values = film.astype(np.float32)
    return np.asarray(values - cv2.GaussianBlur(values, (0, 0), sigma), np.float32)


def _propose(
    thumbnails: Thumbnails, rows: NDArray[np.intp], pool: ThreadPoolExecutor
) -> list[tuple[int, int, int]]:
    """Likely twins as (whole, part, crop), from each film's nearest neighbours."""
    plain = _low_frequencies(thumbnails, 0)[rows]
    centre = plain.mean(axis=0)
    # Whitening plays down what varies in all chests. The ridge steadies it on small sets.
    covariance = np.cov(plain.T)
    ridge = np.diag(np.diag(covariance) + 1) * len(covariance) / len(rows)
    variances, axes = np.linalg.eigh(covariance + ridge)
    whiten = (axes / np.sqrt(variances)).astype(np.float32)

    def embed(frequencies: Floats) -> Floats:
        vectors = (frequencies - centre) @ whiten
        return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9))

    keys = embed(plain)
    likeness: dict[tuple[int, int, int], float] = {}
    for crop, count in _SEARCHES:
        queries = embed(_low_frequencies(thumbnails, crop)[rows]) if crop else keys
        neighbours, scores = _nearest(queries, keys, count, pool)
        for query, rank in zip(*np.nonzero(scores > _NEVER_CHECKED), strict=True):
            whole, part = int(rows[query]), int(rows[neighbours[query, rank]])
            pair = (whole, part, crop) if crop else (min(whole, part), max(whole, part), 0)
            likeness[pair] = scores[query, rank]
    ranked = sorted(likeness, key=likeness.__getitem__, reverse=True)
    return [
        pair
        for rank, pair in enumerate(ranked)
        if rank < _CHECK_BUDGET or likeness[pair] > _ALWAYS_CHECKED
    ]


def _nearest(
    queries: Floats, keys: Floats, count: int, pool: ThreadPoolExecutor
) -> tuple[NDArray[np.intp], Floats]:
    neighbours = np.zeros((len(queries), count), np.intp)
    scores = np.zeros((len(queries), count), np.float32)
    block = 128

    def search(start: int) -> None:
        similarity = queries[start : start + block] @ keys.T
        each = np.arange(len(similarity))
        similarity[each, start + each] = -1
        for rank in range(count):
            best = similarity.argmax(axis=1)
            neighbours[start + each, rank] = best
            scores[start + each, rank] = similarity[each, best]
            similarity[each, best] = -1

    list(pool.map(search, range(0, len(queries), block)))
    return neighbours, scores


def _low_frequencies(thumbnails: Thumbnails, crop: int) -> Floats:
    """The lowest cosine coefficients of each film's middle, without its mean brightness."""
    margin = crop + round(_EDGE * (1 - 2 * crop / THUMBNAIL_SIZE))
    middles = thumbnails[:, margin:-margin, margin:-margin]
    side = middles.shape[1]
    basis = dct(np.eye(side, dtype=np.float32), axis=0, norm="ortho")[:_FREQUENCIES] / side**0.5
    radius = np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES)))
    kept = (radius > 0) & (radius < _FREQUENCIES)
    blocks = (middles[start : start + 1024] for start in range(0, len(middles), 1024))
    return np.concatenate([(basis @ block @ basis.T)[:, kept] for block in blocks])
