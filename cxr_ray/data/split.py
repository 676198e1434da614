"""The split stage: a stratified test set, then folds, with every group on one side."""

import warnings
from collections import Counter
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from cxr_ray import paths, tables
from cxr_ray.config import Params, Split
from cxr_ray.errors import CxrError
from cxr_ray.progress import print_table

TEST = -1


def run(params: Params) -> None:
    films = tables.read_table(paths.MANIFEST)
    inside = ~films["external"]
    fold = np.full(len(inside), TEST)
    fold[inside] = assign_folds(films["label"][inside], films["group_id"][inside], params.split)
    subset = np.where(inside, np.where(fold == TEST, "test", "cv"), "external")
    folds = [None if index == TEST else int(index) for index in fold]
    tables.write_table(paths.SPLIT, tables.SPLIT, {**films, "subset": subset, "fold": folds})

    parts = {f"fold {index}": fold == index for index in range(params.split.folds)}
    parts |= {name: subset == name for name in ("cv", "test", "external") if name in subset}
    print_table(
        ["", *params.classes, "films"],
        [
            [name, *((films["label"][rows] == label).sum() for label in params.classes), rows.sum()]
            for name, rows in parts.items()
        ],
    )


def assign_folds(labels: NDArray[Any], groups: NDArray[Any], settings: Split) -> NDArray[np.int64]:
    """Each film's fold, or TEST. Every part gets every class, or the split is refused."""
    names, codes = np.unique(groups, return_inverse=True)
    codes = np.random.default_rng(settings.seed).permutation(len(names))[codes]
    parts = list(range(TEST if settings.test else 0, settings.folds))

    def too_small(label: str) -> CxrError:
        sizes = Counter(codes[labels == label])
        return CxrError(
            f"class {str(label)!r} is too small for {settings.folds} folds"
            f"{' and a test set' if settings.test else ''}: it has {sizes.total()} films in "
            f"{len(sizes)} groups of patients and twins, the largest with {max(sizes.values())}. "
            "Add films, lower split.folds, or check that the patient ids are real."
        )

    for label in np.unique(labels):
        if len(set(codes[labels == label])) < len(parts):
            raise too_small(label)
    held_out = np.zeros(len(labels), bool)
    if settings.test:
        share = Fraction(settings.test).limit_denominator(20)
        if max(Counter(labels).values()) < share.denominator:
            raise too_small(labels[0])
        held_out = _deal(labels, codes, share.denominator) < share.numerator
    fold = np.full(len(labels), TEST)
    if max(Counter(labels[~held_out]).values(), default=0) >= settings.folds:
        fold[~held_out] = _deal(labels[~held_out], codes[~held_out], settings.folds)
    for label in np.unique(labels):
        if set(fold[labels == label]) != set(parts):
            raise too_small(label)
    return fold


def _deal(labels: NDArray[Any], groups: NDArray[Any], parts: int) -> NDArray[np.int64]:
    part = np.zeros(len(labels), np.int64)
    with warnings.catch_warnings(action="ignore"):  # of small classes, which the caller refuses
        for index, (_, rows) in enumerate(
            StratifiedGroupKFold(parts).split(labels, labels, groups)
        ):
            part[rows] = index
    return part
