"""The augment stage: each cross-validation film and its variants, stored under its own fold."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from cxr_ray import paths
from cxr_ray.config.data import Augment
from cxr_ray.config.schema import Params
from cxr_ray.data import tables
from cxr_ray.runtime.outputs import need_space, whole_folder
from cxr_ray.runtime.session import ray_session
from cxr_ray.runtime.tasks import map_shards
from cxr_ray.runtime.workspace import Workspace


def augmented_bytes(params: Params, split: tables.Columns) -> int:
    return int(np.sum(split["subset"] == "cv")) * params.augment.factor * params.image.size**2


def run(params: Params) -> None:
    split = tables.read_table(paths.SPLIT)
    cv = tables.select(split, split["subset"] == "cv")
    fold_of = dict(zip(cv["image_id"], cv["fold"].astype(int).tolist(), strict=True))
    shards = [
        (path, [fold_of.get(image_id) for image_id in tables.shard_ids(path)])
        for path in tables.shard_paths(paths.IMAGES)
    ]
    with whole_folder(paths.AUGMENTED) as folder:
        need_space(folder.parent, augmented_bytes(params, split), "the augmented shards")
        with ray_session(params.cluster) as session:
            work = partial(augment_shard, params.augment, session.workspace, folder)
            total = sum(map_shards(session, work, shards, "augment"))
    print(f"{len(fold_of):,} films became {total:,} rows.")
    for fold, films in enumerate(np.bincount(list(fold_of.values()))):
        own = films * params.augment.factor
        print(f"  fold {fold}: trains on {total - own:,} rows, holds out {own:,}")


def augment_shard(
    settings: Augment, workspace: Workspace, folder: Path, shard: tuple[Path, list[int | None]]
) -> int:
    import cv2

    from cxr_ray.imaging.augmentation import Augmenter  # slow to import, and the driver has no need

    cv2.setNumThreads(1)
    path, folds = shard
    augmenter = Augmenter(settings)
    image_ids, films = workspace.call(tables.read_shard, path)
    members: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for index, fold in enumerate(folds):
        if fold is not None:
            members[fold] += [(index, variant) for variant in range(settings.factor)]
    for fold, rows in members.items():
        pixels = np.empty((len(rows), *films.shape[1:]), np.uint8)
        for row, (index, variant) in enumerate(rows):
            pixels[row] = augmenter.variant(films[index], image_ids[index], variant)
        workspace.call(
            tables.write_shard,
            folder / f"fold={fold}" / path.name,
            pixels,
            image_id=[image_ids[index] for index, _ in rows],
            variant=pa.array([variant for _, variant in rows], pa.int16()),
        )
    return sum(len(rows) for rows in members.values())
