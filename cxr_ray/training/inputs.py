"""Brings the shards to a network's input once, for all folds to share.

The rows go to Ray's object store if they fit in the budget, and otherwise to files that are read a
batch at a time. Either way the folds see the same rows in the same order.
"""

import hashlib
import resource
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from cxr_ray import paths
from cxr_ray.config.networks import Network
from cxr_ray.config.schema import Params
from cxr_ray.data import tables
from cxr_ray.errors import CxrError
from cxr_ray.models.architectures import Classifier
from cxr_ray.models.predictions import scored_films
from cxr_ray.models.preprocess import resize_films
from cxr_ray.runtime.code import code_version
from cxr_ray.runtime.outputs import gigabytes, need_space, write_whole
from cxr_ray.runtime.resources import (
    wants_gpus,
    working_nodes,
)
from cxr_ray.runtime.session import Session
from cxr_ray.runtime.tasks import run_tasks
from cxr_ray.runtime.workspace import Workspace
from cxr_ray.training.fit import Fold
from cxr_ray.training.hardware import claim_device, room_for_rows
from cxr_ray.training.rows import DiskChunk, Indices, Rows

_STORE_SHARE = 0.7  # Ray starts to spill objects when its store is 80% full


class _OnDisk(NamedTuple):
    path: Path
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Inputs:
    chunks: list[Any]  # object references
    workspace: Workspace
    split: tables.Columns
    variants: int  # a film's rows follow each other, its original first
    original: Indices  # each film's own, unaugmented row
    labels: Indices
    digest: str

    def rows(self, device: torch.device, gpu_share: float) -> Rows:
        import ray

        chunks = ray.get(self.chunks)
        if isinstance(chunks[0], _OnDisk):
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
            chunks = [DiskChunk(self._open(path), shape) for path, shape in chunks]
        return Rows(chunks, self.labels, device, room_for_rows(device, gpu_share))

    def fold(self, number: int) -> Fold:
        train = self.original[~scored_films(self.split, number), None] + np.arange(self.variants)
        own = self.original[self.split["fold"] == number]
        return Fold(number, train, own)

    def scored(self, fold: int) -> Indices:
        return self.original[scored_films(self.split, fold)]

    def _open(self, path: Path) -> IO[bytes]:
        if self.workspace.is_visible():
            return path.open("rb", buffering=0)
        # It has no name, so it goes when the worker does, however that ends.
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        copy.write(self.workspace.call(Path.read_bytes, path))
        copy.flush()
        return copy


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Completes the key in errors that name one of a network's settings."""
    try:
        yield
    except CxrError as error:
        if str(error).partition(":")[0] not in Network.model_fields:
            raise
        raise CxrError(f"networks.{name}.{error}") from None


def load_inputs(
    session: Session, params: Params, model: Classifier, scratch: Path, held_out: bool
) -> Inputs:
    """The augmented rows and, with `held_out`, the test and external films."""
    import ray

    split = tables.read_table(paths.SPLIT)
    shards: list[tuple[Path, set[str] | None]]
    shards = [(path, None) for path in tables.shard_paths(paths.AUGMENTED)]
    others = set(split["image_id"][split["subset"] != "cv"]) if held_out else set()
    for path in tables.shard_paths(paths.IMAGES) if others else []:
        if wanted := others.intersection(tables.shard_ids(path)):
            shards.append((path, wanted))

    nodes = working_nodes()
    stores = (_STORE_SHARE * node.object_store for node in nodes)
    budget = min([params.cluster.memory_gb * 1e9, *stores])
    row_count = int(np.sum(split["subset"] == "cv")) * params.augment.factor + len(others)
    size = row_count * model.input_size**2
    cached = len(model.frozen) > 1 and row_count * model.frozen_bytes <= budget
    streamed = size > budget and not cached
    if streamed:
        need_space(scratch, size, "the rows to stream")
        print(f"{gigabytes(size)} of rows are over the {gigabytes(budget)} budget: streaming them.")
    frozen = ray.put(model.frozen) if cached else None
    use_gpu = cached and wants_gpus(params.cluster, nodes)
    calls = [
        (session.workspace, *shard, model.input_size, frozen, use_gpu)
        + ((scratch / f"{at}.rows",) if streamed else ())
        for at, shard in enumerate(shards)
    ]
    # Ray could not remake a lost chunk while the folds hold every core, so it must not wait to.
    chunks, summaries = run_tasks(session, _load_shard, calls, "load", int(use_gpu), retries=0)

    ids, digests = zip(*summaries, strict=True)
    row_ids = [image_id for shard in ids for image_id in shard]
    if set(row_ids) != others.union(split["image_id"][split["subset"] == "cv"]):
        raise CxrError(f"{paths.AUGMENTED} is from another split: run `dvc repro`")
    film = tables.positions(row_ids, split["image_id"])
    present, first_rows = np.unique(film, return_index=True)
    original = np.full(len(split["image_id"]), -1)
    original[present] = first_rows
    labels = tables.positions(split["label"], params.classes)[film]
    digest = hashlib.sha256("".join(digests).encode() + labels.tobytes() + paths.SPLIT.read_bytes())
    variants = int(np.bincount(film).max())
    return Inputs(chunks, session.workspace, split, variants, original, labels, digest.hexdigest())


def _load_shard(
    workspace: Workspace,
    path: Path,
    keep: set[str] | None,
    side: int,
    frozen: torch.nn.Module | None,
    use_gpu: bool,
    stream_from: Path | None = None,
) -> tuple[NDArray[Any] | _OnDisk, tuple[list[str], str]]:
    device = claim_device(use_gpu, threads=1)
    image_ids, films = workspace.call(tables.read_shard, path, keep)
    films = resize_films(films, side)
    summary = image_ids, hashlib.sha256(films.data).hexdigest()
    if stream_from:
        workspace.call(write_whole, stream_from, films.tobytes())
        return _OnDisk(stream_from, films.shape), summary
    if frozen is None:
        return films, summary
    frozen.to(device)
    with torch.no_grad():
        outputs = torch.cat([frozen(part) for part in torch.tensor(films, device=device).split(16)])
    return outputs.permute(0, 2, 3, 1).contiguous().cpu().numpy(), summary


def run_digest(stage: str, settings: Network, inputs: Inputs) -> str:
    """Names a run by all that decides its result, so that only an unchanged one resumes."""
    parts = (settings.model_dump_json(), inputs.digest, code_version(stage), torch.__version__)
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]
