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
from cxr_ray.cluster import usable_cpus, usable_gpus
from cxr_ray.config import Network, Params
from cxr_ray.errors import CxrError
from cxr_ray.models.architectures import Classifier
from cxr_ray.models.fit import Indices, Rows
from cxr_ray.models.hardware import claim_device
from cxr_ray.models.preprocess import resize_films
from cxr_ray.models.store import scored_films
from cxr_ray.progress import progress_bar


@dataclass(frozen=True)
class Inputs:
    chunks: list[Any]  # object references
    split: tables.Columns
    film: Indices  # each row's film, as a position in the split
    original: Indices  # each film's own, unaugmented row
    labels: Indices
    digest: str

    def rows(self, device: torch.device) -> Rows:
        import ray

        return Rows(ray.get(self.chunks), self.labels, device)

    def train(self, fold: int) -> Indices:
        others = (self.split["subset"] == "cv") & (self.split["fold"] != fold)
        return np.flatnonzero(others[self.film])

    def val(self, fold: int) -> Indices:
        return self.original[self.split["fold"] == fold]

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
    blank = torch.zeros(1, settings.input_size, settings.input_size, dtype=torch.uint8)
    fits = row_count * model.frozen(blank).nbytes <= params.cluster.feature_cache_gb * 1e9
    frozen = ray.put(model.frozen) if len(model.frozen) > 1 and fits else None
    gpus = usable_gpus(params.cluster) if frozen else 0
    task = ray.remote(num_returns=2, num_gpus=min(gpus, 1), max_calls=0)(_load_shard)
    chunks, summaries, running = [], [], []
    with progress_bar("load", len(shards), "shard", delay=8) as bar:
        for path, keep in shards:
            if len(running) >= usable_cpus(params.cluster):
                running = ray.wait(running)[1]
                bar.update()
            chunk, summary = task.remote(path, keep, settings.input_size, frozen, bool(gpus))
            chunks.append(chunk)
            summaries.append(summary)
            running.append(summary)
        ids, digests = zip(*ray.get(summaries), strict=True)
        bar.update(len(running))

    film = tables.positions([image_id for shard in ids for image_id in shard], split["image_id"])
    # Variant 0 is the first row of its film.
    present, first_rows = np.unique(film, return_index=True)
    original = np.full(len(split["image_id"]), -1)
    original[present] = first_rows
    labels = tables.positions(split["label"], params.classes)[film]
    digest = hashlib.sha256("".join(digests).encode() + labels.tobytes() + paths.SPLIT.read_bytes())
    return Inputs(chunks, split, film, original, labels, digest.hexdigest())


def _load_shard(
    path: Path, keep: set[str] | None, side: int, frozen: torch.nn.Module | None, use_gpu: bool
) -> tuple[NDArray[Any], tuple[list[str], str]]:
    device = claim_device(use_gpu, threads=1)
    image_ids, films = tables.read_shard(path)
    if keep is not None:
        films = films[[image_id in keep for image_id in image_ids]]
        image_ids = [image_id for image_id in image_ids if image_id in keep]
    films = resize_films(films, side)
    summary = image_ids, hashlib.sha256(films).hexdigest()
    if frozen is None:
        return films, summary
    frozen.to(device)
    with torch.no_grad():
        outputs = torch.cat([frozen(part) for part in torch.tensor(films, device=device).split(16)])
    return outputs.permute(0, 2, 3, 1).contiguous().cpu().numpy(), summary
