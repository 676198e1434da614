"""The baselines stage: classical models on the networks' folds, then soft votes."""

import json
import shutil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxr_ray import paths, tables
from cxr_ray.cluster import ray_session, run_tasks
from cxr_ray.config import Params
from cxr_ray.models import store

_RUN_RECORDS = shutil.ignore_patterns(tables.PREDICTIONS_FILE, "history.csv")


def run(params: Params) -> None:
    homes = {paths.BASELINES: params.baselines.models, paths.ENSEMBLES: list(params.ensembles)}
    for home, names in homes.items():
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        # DVC warns of an output that is an empty folder.
        (home / "models.json").write_text(json.dumps(names) + "\n")
    split = tables.read_table(paths.SPLIT)
    if params.baselines.models:
        _fit_baselines(params, split)
    for name, members in params.ensembles.items():
        _store_vote(params, split, name, members)


def _fit_baselines(params: Params, split: tables.Columns) -> None:
    from cxr_ray.models.bundle import baseline_features, load_model

    settings, folds = params.baselines, range(params.split.folds)
    network = (
        None if settings.features == "pixels" else load_model(paths.NETWORKS / settings.features)
    )
    films = tables.read_films(paths.IMAGES, list(split["image_id"]))
    features = baseline_features(films, network, settings.size, len(folds))
    labels = tables.positions(split["label"], params.classes)
    logits: dict[tuple[str, int], NDArray[Any]] = {}
    with ray_session(params.cluster):
        import ray

        stored = (
            [ray.put(own) for own in features] if network else [ray.put(features[0])] * len(folds)
        )
        fits = [(name, fold) for name in settings.models for fold in folds]
        calls = [
            (name, stored[fold], labels, store.scored_films(split, fold), settings.seed)
            for name, fold in fits
        ]
        task = ray.remote(num_returns=2)(_fit_fold)
        for index, references in run_tasks(task, calls, "baselines", params.cluster):
            name, fold = fits[index]
            content, logits[name, fold] = ray.get(references)
            (paths.BASELINES / name).mkdir(exist_ok=True)
            (paths.BASELINES / name / f"fold-{fold}.skops").write_bytes(content)
    for name in settings.models:
        folder = paths.BASELINES / name
        if network:
            shutil.copytree(network.folder, folder / "network", ignore=_RUN_RECORDS)
        temperature, probabilities = store.calibrate(
            params, split, [logits[name, k] for k in folds]
        )
        card = {"estimator": name, "features": settings.features, "size": settings.size}
        store.write_model(
            folder, params, split, probabilities, kind="baseline", temperature=temperature, **card
        )


def _fit_fold(
    name: str,
    features: NDArray[Any],
    labels: NDArray[np.intp],
    scored: NDArray[np.bool_],
    seed: int,
) -> tuple[bytes, NDArray[np.float64]]:
    from cxr_ray.models import classical

    estimator = classical.fit_estimator(name, features[~scored], labels[~scored], seed)
    return classical.dump_estimator(estimator), classical.logits(estimator, features[scored])


def _store_vote(params: Params, split: tables.Columns, name: str, members: list[str]) -> None:
    """The members are copied in, so that the vote's folder works on its own."""
    votes = []
    for at, member in enumerate(members):
        folder = store.model_folder(params, member)
        shutil.copytree(folder, paths.ENSEMBLES / name / f"member-{at}", ignore=_RUN_RECORDS)
        predictions = tables.read_table(folder / tables.PREDICTIONS_FILE)
        votes.append(np.stack(list(predictions["probs"])))
    mean = np.mean(votes, axis=0)
    by_fold = [mean[predictions["fold"] == fold] for fold in range(params.split.folds)]
    store.write_model(paths.ENSEMBLES / name, params, split, by_fold, kind="vote", members=members)
