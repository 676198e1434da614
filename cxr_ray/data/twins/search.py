"""Finds twins: one film saved again, brightened, inverted, mirrored, turned, cropped or padded.

Chest films all look alike from afar, so a coarse search only proposes pairs. Each pair is then
compared on fine detail, and the pairs that pass are joined into groups.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from cxr_ray.data.twins.alignment import Overlay, Thumbnails, compare
from cxr_ray.data.twins.neighbours import Neighbours, Pair
from cxr_ray.data.twins.poses import Chests

THUMBNAIL_SIZE = 64
TWIN_CORRELATION = 0.7
# Members of two groups must all agree this well before the groups merge, which stops chains.
GROUP_CORRELATION = 0.35
_MEMBERS_COMPARED = 6
_MOST_FAILURES = 15_000
_CHECKED_AT_ONCE = 1000
_FILMS_POLLED = 500


def thumbnail(pixels: NDArray[np.uint8], size: int = THUMBNAIL_SIZE) -> NDArray[np.uint8]:
    # Enlarging by area makes blocks, whose edges would pass for detail that two films share.
    method = cv2.INTER_LANCZOS4 if max(pixels.shape) < size else cv2.INTER_AREA
    return np.asarray(cv2.resize(pixels, (size, size), interpolation=method), np.uint8)


def find_twins(thumbnails: Thumbnails) -> NDArray[np.int64]:
    """For each film, the index of its group's first film. A film with no twin is its own."""
    distinct, places = _distinct(thumbnails)
    if len(distinct) < 2:
        return distinct[places]
    with _threads() as pool:
        films = [thumbnails[film] for film in distinct]
        return distinct[_group(films, Chests(films, pool), pool).founders()[places]]


def negatives(thumbnails: Thumbnails, founders: NDArray[np.int64]) -> NDArray[np.bool_]:
    """True for each film whose grays are the reverse of a twin's, and of most films of the set."""
    grouped = np.flatnonzero(np.bincount(founders)[founders] > 1)
    if not len(grouped):
        return np.zeros(len(founders), bool)
    distinct, places = _distinct(thumbnails[grouped])
    with _threads() as pool:
        polled = thumbnails[:: -(-len(thumbnails) // _FILMS_POLLED)]
        usual = 1 if np.sign(Chests(list(polled), pool).polarities()).sum() >= 0 else -1
        films = [thumbnails[film] for film in grouped[distinct]]
        chests = Chests(films, pool)
        groups = _group(films, chests, pool)
    # An odd film's own polarity is a guess, but the sign between twins is sure: so they vote.
    first = groups.founders()
    votes = np.bincount(first, groups.signs * chests.polarities())
    polarity = groups.signs * np.sign(votes)[first]
    unusual = np.zeros(len(founders), bool)
    unusual[grouped] = polarity[places] == -usual
    return unusual & np.isin(founders, founders[~unusual])


@contextmanager
def _threads() -> Iterator[Executor]:
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        yield pool


def _distinct(thumbnails: Thumbnails) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first of each set of equal films, and which of these each film equals."""
    first_seen: dict[int, int] = {}
    equals = np.arange(len(thumbnails))
    for index, film in enumerate(thumbnails):
        first = first_seen.setdefault(hash(film.tobytes()), index)
        if first != index and np.array_equal(film, thumbnails[first]):
            equals[index] = first
    return np.unique(equals, return_inverse=True)


class _Groups:
    def __init__(self, films: list[Thumbnails]) -> None:
        self._films = films
        self.members = [[film] for film in range(len(films))]
        # How one film of each group lies on every member, so that any two can be compared.
        self._maps = np.tile(np.eye(3), (len(films), 1, 1))
        self.signs = np.ones(len(films), int)

    def founders(self) -> NDArray[np.int64]:
        return np.array([members[0] for members in self.members])

    def join(self, one: int, other: int, overlay: Overlay) -> bool:
        """Merges the groups of two twins, if the other members agree."""
        ours, theirs = self.members[one], self.members[other]
        if ours is theirs:
            return False
        link = np.linalg.inv(self._maps[other]) @ overlay.map @ self._maps[one]
        sign = self.signs[other] * overlay.sign * self.signs[one]

        def agree(our: int, their: int) -> bool:
            where = self._maps[their] @ link @ np.linalg.inv(self._maps[our])
            guess = Overlay(where, self.signs[their] * sign * self.signs[our])
            return compare(self._films[our], self._films[their], guess)[0] >= GROUP_CORRELATION

        samples = (films[:: -(-len(films) // _MEMBERS_COMPARED)] for films in (ours, theirs))
        if not all(films == (one, other) or agree(*films) for films in product(*samples)):
            return False
        self._maps[theirs] = self._maps[theirs] @ link
        self.signs[theirs] *= sign
        merged = sorted(ours + theirs)
        for film in merged:
            self.members[film] = merged
        return True


def _group(films: list[Thumbnails], chests: Chests, pool: Executor) -> _Groups:
    """Copies hide one another's further twins, so a group that has grown searches again."""
    groups, neighbours = _Groups(films), Neighbours(chests, pool)
    tried: dict[int, list[int]] = defaultdict(list)

    def check(pair: Pair) -> tuple[float, Overlay]:
        return compare(films[pair.one], films[pair.other], pair.guess)

    # The likeliest pairs come first, so few twins are left after this many pairs have failed.
    patience = min(_CHECKED_AT_ONCE + len(films) // 2, _MOST_FAILURES)
    searching = set(range(len(films)))
    while searching:
        pairs = neighbours.propose(searching, lambda film: groups.members[film] + tried[film])
        searching, failures = set(), 0
        for start in range(0, len(pairs), _CHECKED_AT_ONCE):
            batch = pairs[start : start + _CHECKED_AT_ONCE]
            batch = [pair for pair in batch if pair.other not in groups.members[pair.one]]
            checked = zip(pool.map(check, batch), batch, strict=True)
            for (correlation, overlay), pair in sorted(checked, key=lambda both: -both[0][0]):
                tried[pair.one].append(pair.other)
                tried[pair.other].append(pair.one)
                if correlation < TWIN_CORRELATION:
                    failures += 1
                elif groups.join(pair.one, pair.other, overlay):
                    searching.update(groups.members[pair.one])
            if failures >= patience:
                break
    return groups
