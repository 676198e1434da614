"""Fits classical models on the networks' folds, and stores soft votes."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.data import tables
from cxr_ray.models.predictions import scored_films
from cxr_ray.runtime.outputs import sweep, write_whole
from cxr_ray.runtime.session import ray_session
from cxr_ray.runtime.tasks import run_tasks
from cxr_ray.runtime.workspace import Workspace
from cxr_ray.training import saving

_RUN_RECORDS = shutil.ignore_patterns(tables.PREDICTIONS_FILE, "history.csv")


def fit_baselines(
    params: Params, split: tables.Columns, names: Sequence[str], made_from: str
) -> None:
    settings, folds = params.baselines, range(params.split.folds)
    labels = tables.positions(split["label"], params.classes)
    fits = [(name, fold) for name in names for fold in folds]
    with ray_session(params.cluster) as session:
        import ray

        network = None
        if settings.features != "pixels":
            from cxr_ray.models.stored import load_model

            network = ray.put(load_model(paths.NETWORKS / settings.features))
        shards = tables.shard_paths(paths.IMAGES)
        reads = [(session.workspace, path, network, settings.size) for path in shards]
        features, ids = run_tasks(session, _shard_features, reads, "features")
        order = tables.positions(split["image_id"], (own for shard in ids for own in shard))
        task = partial(_fit_fold, session.workspace, paths.BASELINES.resolve(), settings.seed)
        calls = [
            (name, fold, order, labels, scored_films(split, fold), *features) for name, fold in fits
        ]
        logits = dict(zip(fits, run_tasks(session, task, calls, "baselines")[1], strict=True))
    sweep(paths.BASELINES)
    for name in names:
        folder = paths.BASELINES / name
        if network:
            shutil.copytree(
                paths.NETWORKS / settings.features, folder / "network", ignore=_RUN_RECORDS
            )
        calibration, probabilities = saving.calibrate(
            params, split, [logits[name, k] for k in folds]
        )
        card = {"estimator": name, "features": settings.features, "size": settings.size}
        card |= {"made_from": made_from, **calibration}
        saving.write_model(folder, params, split, probabilities, kind="baseline", **card)


def _shard_features(
    workspace: Workspace, path: Path, network: Any, size: int
) -> tuple[NDArray[np.float32], list[str]]:
    from cxr_ray.models.stored import baseline_features

    image_ids, films = workspace.call(tables.read_shard, path)
    return baseline_features(films, network, size), image_ids


def _fit_fold(
    workspace: Workspace,
    home: Path,
    seed: int,
    name: str,
    fold: int,
    order: NDArray[np.intp],
    labels: NDArray[np.intp],
    scored: NDArray[np.bool_],
    *shards: NDArray[np.float32],
) -> tuple[None, NDArray[np.float64]]:
    from cxr_ray.models import classical

    features = np.concatenate([classical.of_fold(shard, fold) for shard in shards])
    estimator = classical.fit_estimator(name, features[order[~scored]], labels[~scored], seed)
    content = classical.dump_estimator(estimator)
    workspace.call(write_whole, home / name / f"fold-{fold}.skops", content)
    return None, classical.logits(estimator, features[order[scored]])


def store_vote(params: Params, split: tables.Columns, name: str, members: list[str]) -> None:
    """The members are copied in, so that the vote's folder works on its own."""
    votes = []
    for at, member in enumerate(members):
        folder = saving.model_folder(params, member)
        predictions = saving.current_predictions(params, member, split)
        shutil.copytree(folder, paths.ENSEMBLES / name / f"member-{at}", ignore=_RUN_RECORDS)
        votes.append(np.stack(list(predictions["probs"])))
    mean = np.mean(votes, axis=0)
    by_fold = [mean[predictions["fold"] == fold] for fold in range(params.split.folds)]
    saving.write_model(paths.ENSEMBLES / name, params, split, by_fold, kind="vote", members=members)
