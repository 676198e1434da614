"""Deals groups of films into a test set and folds.

A film that has had a place keeps it. New films go where their class is most lacking.
"""

import warnings
from collections import Counter
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from cxr_ray.config.data import Split
from cxr_ray.data.places import ANY_FOLD, NOWHERE, TEST
from cxr_ray.errors import CxrError
from cxr_ray.sources import own_test

Places = NDArray[np.int64]
# Where a test film and a training film prove to be one group, the test set takes it in, unless it
# has grown this much beyond its share.
_TEST_MAY_GROW = 1.25


def assign_folds(
    labels: NDArray[Any],
    groups: NDArray[Any],
    settings: Split,
    before: Places | None = None,
    own_subsets: NDArray[Any] | None = None,
) -> Places:
    """Each film's fold, or TEST. Every part gets every class, or the split is refused."""
    names, codes = np.unique(groups, return_inverse=True)
    codes = np.random.default_rng(settings.seed).permutation(len(names))[codes]
    before = np.full(len(labels), NOWHERE) if before is None else before
    held_out, free = np.zeros(len(labels), bool), np.ones(len(labels), bool)
    if own_subsets is not None and own_test.TEST in own_subsets:
        held_out = own_subsets == own_test.TEST
        free = ~np.isin(codes, codes[held_out | (own_subsets == own_test.TRAIN)])
    if settings.test and free.any():
        held_out[free] = _test_set(labels[free], codes[free], before[free], settings.test)

    fold, rest = np.full(len(labels), TEST), ~held_out
    was = np.where(before < settings.folds, before, ANY_FOLD)[rest]
    fold[rest] = _place(labels[rest], codes[rest], was, [1] * settings.folds)

    parts = set(range(TEST if settings.test or held_out.any() else 0, settings.folds))
    for label in np.unique(labels):
        own = labels == label
        for part in sorted(parts - set(fold[own])):
            movable = (before == NOWHERE) & (free | ((fold != TEST) & (part != TEST)))
            spare = _spare_group(labels, codes, fold, own, movable)
            if spare is None:
                raise _refusal(str(label), codes[own], part, settings, before[own], free[own])
            fold[codes == spare] = part
    return fold


def _spare_group(
    labels: NDArray[Any],
    groups: Places,
    fold: Places,
    wanted: NDArray[np.bool_],
    movable: NDArray[np.bool_],
) -> int | None:
    """A group with a wanted film, whose part keeps all its classes without it."""
    for group in np.setdiff1d(groups[wanted], groups[~movable]):
        own = groups == group
        if set(labels[own]) <= set(labels[(fold == fold[own][0]) & ~own]):
            return int(group)
    return None


def _test_set(
    labels: NDArray[Any], groups: Places, before: Places, test: float
) -> NDArray[np.bool_]:
    share = Fraction(test).limit_denominator(20)
    if (before == NOWHERE).all():
        return _place(labels, groups, before, [1] * share.denominator) < share.numerator
    side = np.select([before == NOWHERE, before == TEST], [NOWHERE, 0], 1)
    return np.asarray(_place(labels, groups, side, [test, 1 - test], _TEST_MAY_GROW) == 0)


def _place(
    labels: NDArray[Any], groups: Places, before: Places, shares: list[float], leeway: float = 1
) -> Places:
    """Each film's part. `before` is negative for a film that has had none."""
    if (before < 0).all() and max(Counter(labels).values(), default=0) >= len(shares):
        return _deal(labels, groups, len(shares))
    names, group = np.unique(groups, return_inverse=True)
    classes, label = np.unique(labels, return_inverse=True)
    sizes = np.zeros((len(names), len(classes)))
    np.add.at(sizes, (group, label), 1)
    had = np.zeros((len(names), len(shares)), bool)
    had[group[before >= 0], before[before >= 0]] = True
    part, settled = had.argmax(axis=1), had.sum(axis=1) == 1
    filled = had[settled].T @ sizes[settled]
    wanted = np.outer(shares, sizes.sum(axis=0))
    waiting = np.flatnonzero(~settled)
    for own in waiting[np.argsort(-sizes[waiting].sum(axis=1), kind="stable")]:
        # The Sainte-Laguë rule of elections, with classes for parties.
        fullness = ((filled + sizes[own] / 2) / wanted) @ sizes[own]
        if had[own].any():  # a group that has come together stays with some of its films
            fullness[0] /= leeway
            fullness[~had[own]] = np.inf
        part[own] = fullness.argmin()
        filled[part[own]] += sizes[own]
    return np.asarray(part[group])


def _deal(labels: NDArray[Any], groups: Places, parts: int) -> Places:
    part = np.zeros(len(labels), np.int64)
    if len(set(groups)) < parts:
        return np.unique(groups, return_inverse=True)[1] * parts // len(set(groups))
    with warnings.catch_warnings(action="ignore"):  # of small classes, which the caller refuses
        for index, (_, rows) in enumerate(
            StratifiedGroupKFold(parts).split(labels, labels, groups)
        ):
            part[rows] = index
    return part


def _refusal(
    label: str,
    groups: Places,
    missing: int,
    settings: Split,
    before: Places,
    free: NDArray[np.bool_],
) -> CxrError:
    sizes = Counter(groups)
    remedy = "Add films, lower split.folds, or check that the patient ids are real."
    if not free.all():
        remedy += " A source's own test set is kept, unless it has `own_test: false`."
    elif (before != NOWHERE).any():
        remedy += " Films keep their places, unless split.name is set to a new name."
    part = "the test set" if missing == TEST else f"fold {missing}"
    return CxrError(
        f"class {label!r} is too small for {settings.folds} folds"
        f"{' and a test set' if settings.test else ''}: it has {sizes.total()} films in "
        f"{len(sizes)} groups of patients and twins, the largest with {max(sizes.values())}, "
        f"and none is left for {part}. {remedy}"
    )
