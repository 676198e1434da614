"""The split stage: a stratified test set, then folds, with every group on one side."""

import numpy as np

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.data import places, tables
from cxr_ray.data.folds import assign_folds
from cxr_ray.data.places import NOWHERE, TEST
from cxr_ray.runtime.progress import print_table
from cxr_ray.sources import own_test


def run(params: Params) -> None:
    places.adopt_unrecorded(params.split)
    films = tables.read_table(paths.MANIFEST)
    inside = ~films["external"]
    own = tables.select(films, inside)
    hashes, marks = own["file_sha256"], own.get("own_subset", np.full(inside.sum(), None))
    # A source's own split is recorded apart, so that `own_test: false` does not inherit it.
    marked = marks.astype(bool) & (own_test.TEST in marks)
    apart = params.split.model_copy(update={"name": f"{params.split.name}-own"})
    before, as_marked = (np.array(places.recorded(s, hashes)) for s in (params.split, apart))
    before = np.where(marked & (as_marked != NOWHERE), as_marked, before)
    fold = np.full(len(inside), TEST)
    fold[inside] = assign_folds(own["label"], own["group_id"], params.split, before, marks)
    subset = np.where(inside, np.where(fold == TEST, "test", "cv"), "external")
    folds = [None if index == TEST else int(index) for index in fold]
    tables.write_table(paths.SPLIT, tables.SPLIT, {**films, "subset": subset, "fold": folds})
    places.check_same_as_unrecorded(params.split)
    for settings, rows in ((params.split, ~marked), (apart, marked)):
        if rows.any():
            places.record(settings, hashes[rows], fold[inside][rows].tolist())

    if known := np.sum(before != NOWHERE):
        moved = np.sum((before != NOWHERE) & ((before == TEST) != (fold[inside] == TEST)))
        print(
            f"{known:,} films had a place in {paths.SPLITS}/, and {len(before) - known:,} are new."
        )
        if moved:
            print(f"{moved:,} changed sides, to join their group or their source's own split.")
    parts = {f"fold {index}": fold == index for index in range(params.split.folds)}
    parts |= {name: subset == name for name in ("cv", "test", "external") if name in subset}
    print_table(
        ["", *params.classes, "films"],
        [
            [name, *((films["label"][rows] == label).sum() for label in params.classes), rows.sum()]
            for name, rows in parts.items()
        ],
    )
