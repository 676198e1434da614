"""Proposes twins: each film's nearest neighbours, when all are seen in the same pose."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from cxr_ray.data.twins.alignment import Floats, Maps, Overlay, unit
from cxr_ray.data.twins.poses import SIDE, WINDOW, Chests, Rows, in_blocks, move

_FREQUENCIES = 9
_NEVER_PROPOSED = 0.5
_PAIRS_A_FILM = 3
_QUERIES_AT_ONCE = 128
# What each kind of further view may cost, in comparisons. It goes to the films that fit worst.
_BUDGET = 2 * 10**9
_OTHER_POSES = 3
_POOR_FIT = 0.82
_FRAME_USED = 0.85
_NUDGES = np.array([move(*nudge) for nudge in product(range(-18, 19, 6), (0.8, 0.9, 1))])

Known = Callable[[int], list[int]]
Look = Callable[[Rows, Maps], Floats]


class Pair(NamedTuple):
    likeness: float
    one: int
    other: int
    guess: Overlay


class _Views(NamedTuple):
    films: Rows
    poses: Maps


class Neighbours:
    def __init__(self, chests: Chests, pool: Executor) -> None:
        count, fits = len(chests.fits), abs(chests.fits)
        worst = np.argsort(fits, kind="stable")

        unsure = worst[: _BUDGET // (count * 4 * _OTHER_POSES)]
        posed = _Views(
            np.r_[np.arange(count), unsure.repeat(_OTHER_POSES)],
            np.concatenate([chests.poses, *chests.other_poses(unsure, _OTHER_POSES)]),
        )
        self._searches = [_Search(chests.own_relief, posed, posed, 1, pool)]

        # A film unlike the mean chest has no steady pose, so it is tried every way in its frame.
        odd = worst[: min(_BUDGET // (count * 8 * len(_NUDGES)), count // 10 + 30)]
        if len(odd := odd[fits[odd] < _POOR_FIT]):
            framed = _Views(np.arange(count), chests.frames @ move(0, _FRAME_USED))
            nudged = np.concatenate(framed.poses[odd, None] @ _NUDGES)
            queries = _Views(odd.repeat(len(_NUDGES)), nudged)
            self._searches.append(
                _Search(lambda *view: chests.relief(*view)[0], framed, queries, 4, pool)
            )

    def propose(self, films: set[int], known: Known) -> list[Pair]:
        """The likeliest twins of these films, other than `known(film)`; the best first."""
        found = chain(*(search.nearest(films, known) for search in self._searches))
        partners = defaultdict[int, set[int]](set)
        pairs: dict[frozenset[int], Pair] = {}
        for pair in sorted(found, key=lambda pair: -pair.likeness):
            if len(partners[pair.one]) < _PAIRS_A_FILM:
                partners[pair.one].add(pair.other)
                pairs.setdefault(frozenset((pair.one, pair.other)), pair)
        return list(pairs.values())


class _Search:
    """Looks views up among others by their low frequencies.

    Each query is also tried mirrored, inverted, and in the first `quarters` quarter turns.
    """

    def __init__(
        self, look: Look, keys: _Views, queries: _Views, quarters: int, pool: Executor
    ) -> None:
        self._keys, self._queries, self._pool = keys, queries, pool
        self._keys_of = defaultdict[int, list[int]](list)
        for key, film in enumerate(keys.films.tolist()):
            self._keys_of[film].append(key)
        cosines = dct(np.eye(SIDE, dtype=np.float32), axis=0, norm="ortho")
        low = np.hypot(*np.indices((SIDE, SIDE))) < _FREQUENCIES
        waves = (cosines[:, None, :, None] * cosines[:, None])[low] * WINDOW
        # Turning the waves costs less than turning every film.
        turns = list(product(range(quarters), (1, -1)))
        turned = np.array(
            [np.rot90(waves[..., ::flip], -quarter, (1, 2)) for quarter, flip in turns]
        )
        self._turns = [move(90 * quarter) * [flip, 1, 1] for quarter, flip in turns]

        def describe(views: _Views) -> Floats:
            def work(block: slice) -> Floats:
                reliefs = look(views.films[block], views.poses[block])
                return np.tensordot(reliefs, turned, ((1, 2), (2, 3)))

            return np.concatenate(in_blocks(work, len(views.films), pool))

        asking = describe(queries)
        plain = (asking if keys is queries else describe(keys))[:, 0]
        # Whitening plays down what all chests share. The ridge steadies it on small sets.
        variances, axes = np.linalg.eigh(plain.T @ plain / len(plain))
        ridge = (np.median(plain.var(axis=0)) + 1e-3) * (0.3 + len(waves) / len(self._keys_of))
        whiten = axes / np.sqrt(abs(variances) + ridge)
        self._key_vectors, self._query_vectors = unit(plain @ whiten), unit(asking @ whiten)

    def nearest(self, films: set[int], known: Known) -> list[Pair]:
        asked = np.flatnonzero(np.isin(self._queries.films, list(films)))

        def work(block: slice) -> list[Pair]:
            scores = np.tensordot(self._query_vectors[asked[block]], self._key_vectors, (2, 1))
            pairs = []
            for query, row in zip(asked[block], scores, strict=True):
                one = int(self._queries.films[query])
                row[:, [key for film in known(one) for key in self._keys_of[film]]] = 0
                best = max(row.argmax(), row.argmin(), key=lambda at: abs(row.flat[at]))
                turn, key = divmod(int(best), row.shape[1])
                if abs(score := float(row[turn, key])) > _NEVER_PROPOSED:
                    back = np.linalg.inv(self._queries.poses[query] @ self._turns[turn])
                    guess = Overlay(self._keys.poses[key] @ back, 1 if score > 0 else -1)
                    pairs.append(Pair(abs(score), one, int(self._keys.films[key]), guess))
            return pairs

        size = _QUERIES_AT_ONCE // len(self._turns)
        return list(chain(*in_blocks(work, len(asked), self._pool, size)))
