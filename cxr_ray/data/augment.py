"""The augment stage: each cross-validation film and its variants, stored under its own fold."""

import shutil
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from cxr_ray import paths, tables
from cxr_ray.cluster import map_shards, ray_session
from cxr_ray.config import Augment, Params


def run(params: Params) -> None:
    split = tables.read_table(paths.SPLIT)
    cv = tables.select(split, split["subset"] == "cv")
    fold_of = dict(zip(cv["image_id"], cv["fold"].astype(int).tolist(), strict=True))
    shards = []
    for path in tables.shard_paths(paths.IMAGES):
        image_ids = tables.read_arrow(path, ["image_id"])["image_id"].to_pylist()
        shards.append((path, [fold_of.get(image_id) for image_id in image_ids]))
    shutil.rmtree(paths.AUGMENTED, ignore_errors=True)
    with ray_session(params.cluster):
        work = partial(augment_shard, params.augment, paths.AUGMENTED.resolve())
        total = sum(map_shards(work, shards, "augment", params.cluster))
    print(f"{len(fold_of):,} films became {total:,} rows.")
    for fold, films in enumerate(np.bincount(list(fold_of.values()))):
        own = films * params.augment.factor
        print(f"  fold {fold}: trains on {total - own:,} rows, holds out {own:,}")


def augment_shard(settings: Augment, folder: Path, shard: tuple[Path, list[int | None]]) -> int:
    import cv2

    from cxr_ray.data.transforms import Augmenter  # slow to import, and the driver has no need

    cv2.setNumThreads(1)
    path, folds = shard
    augmenter = Augmenter(settings)
    image_ids, films = tables.read_shard(path)
    members: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for index, fold in enumerate(folds):
        if fold is not None:
            members[fold] += [(index, variant) for variant in range(settings.factor)]
    for fold, rows in members.items():
        pixels = np.empty((len(rows), *films.shape[1:]), np.uint8)
        for row, (index, variant) in enumerate(rows):
            pixels[row] = augmenter.variant(films[index], image_ids[index], variant)
        tables.write_shard(
            folder / f"fold={fold}" / path.name,
            pixels,
            image_id=[image_ids[index] for index, _ in rows],
            variant=pa.array([variant for _, variant in rows], pa.int16()),
        )
    return sum(len(rows) for rows in members.values())
