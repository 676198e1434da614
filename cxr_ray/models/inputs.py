"""Brings the shards to a network's input once, in Ray's object store, for all folds to share."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cxr_ray import paths, tables
from cxr_ray.cluster import run_tasks, usable_gpus
from cxr_ray.config import Network, Params
from cxr_ray.errors import CxrError
from cxr_ray.models.architectures import Classifier
from cxr_ray.models.fit import Fold, Indices, Rows
from cxr_ray.models.hardware import claim_device
from cxr_ray.models.preprocess import resize_films
from cxr_ray.models.store import scored_films


@dataclass(frozen=True)
class Inputs:
    chunks: list[Any]  # object references
    split: tables.Columns
    variants: int  # a film's rows follow each other, its original first
    original: Indices  # each film's own, unaugmented row
    labels: Indices
    digest: str

    def rows(self, device: torch.device) -> Rows:
        import ray

        return Rows(ray.get(self.chunks), self.labels, device)

    def fold(self, number: int) -> Fold:
        train = self.original[~scored_films(self.split, number), None] + np.arange(self.variants)
        own = self.original[self.split["fold"] == number]
        return Fold(number, train, own)

    def scored(self, fold: int) -> Indices:
        return self.original[scored_films(self.split, fold)]


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Completes the key in errors that name one of a network's settings."""
    try:
        yield
    except CxrError as error:
        raise CxrError(f"networks.{name}.{error}") from None


def load_inputs(params: Params, settings: Network, model: Classifier, held_out: bool) -> Inputs:
    """The augmented rows and, with `held_out`, the test and external films."""
    import ray

    split = tables.read_table(paths.SPLIT)
    shards: list[tuple[Path, set[str] | None]]
    shards = [(path, None) for path in tables.shard_paths(paths.AUGMENTED)]
    others = set(split["image_id"][split["subset"] != "cv"]) if held_out else set()
    for path in tables.shard_paths(paths.IMAGES) if others else []:
        image_ids = tables.read_arrow(path, ["image_id"])["image_id"].to_pylist()
        if wanted := others.intersection(image_ids):
            shards.append((path, wanted))

    row_count = np.sum(split["subset"] == "cv") * params.augment.factor + len(others)
    fits = row_count * model.frozen_bytes <= params.cluster.feature_cache_gb * 1e9
    frozen = ray.put(model.frozen) if len(model.frozen) > 1 and fits else None
    gpus = usable_gpus(params.cluster) if frozen else 0
    task = ray.remote(num_returns=2, num_gpus=min(gpus, 1), max_calls=0)(_load_shard)
    calls = [(path, keep, settings.input_size, frozen, bool(gpus)) for path, keep in shards]
    loaded = dict(run_tasks(task, calls, "load", params.cluster))
    chunks = [loaded[index][0] for index in range(len(calls))]
    ids, digests = zip(*ray.get([loaded[index][1] for index in range(len(calls))]), strict=True)

    film = tables.positions([image_id for shard in ids for image_id in shard], split["image_id"])
    present, first_rows = np.unique(film, return_index=True)
    original = np.full(len(split["image_id"]), -1)
    original[present] = first_rows
    labels = tables.positions(split["label"], params.classes)[film]
    digest = hashlib.sha256("".join(digests).encode() + labels.tobytes() + paths.SPLIT.read_bytes())
    variants = int(np.bincount(film).max())
    return Inputs(chunks, split, variants, original, labels, digest.hexdigest())


def _load_shard(
    path: Path, keep: set[str] | None, side: int, frozen: torch.nn.Module | None, use_gpu: bool
) -> tuple[NDArray[Any], tuple[list[str], str]]:
    device = claim_device(use_gpu, threads=1)
    image_ids, films = tables.read_shard(path)
    if keep is not None:
        films = films[[image_id in keep for image_id in image_ids]]
        image_ids = [image_id for image_id in image_ids if image_id in keep]
    films = resize_films(films, side)
    summary = image_ids, hashlib.sha256(films.data).hexdigest()
    if frozen is None:
        return films, summary
    frozen.to(device)
    with torch.no_grad():
        outputs = torch.cat([frozen(part) for part in torch.tensor(films, device=device).split(16)])
    return outputs.permute(0, 2, 3, 1).contiguous().cpu().numpy(), summary
