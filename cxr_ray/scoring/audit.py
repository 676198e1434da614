"""The audit stage: can the labels be told without seeing disease?"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from cxr_ray import paths, tables
from cxr_ray.config import Params
from cxr_ray.data.duplicates import thumbnail
from cxr_ray.models.store import films_digest, prediction_rows, scored_films
from cxr_ray.outputs import write_json
from cxr_ray.scoring.cases import cases_of, load_films
from cxr_ray.scoring.intervals import Estimate
from cxr_ray.scoring.metrics import Floats
from cxr_ray.scoring.verdict import FINDINGS_FILE, audit_verdict

_SIDE, _FRAME = 32, 3


def run(params: Params) -> None:
    films = load_films(params.classes)
    parts = []
    with ThreadPoolExecutor(params.cluster.cpus or 4) as pool:
        for probe, features in probe_features(films).items():
            folds = pool.map(partial(_fit_probe, features, films), range(params.split.folds))
            parts.append(prediction_rows(probe, films, list(folds)))
    rows = {key: [value for part in parts for value in part[key]] for key in parts[0]}
    tables.write_table(paths.AUDIT / tables.PREDICTIONS_FILE, tables.PREDICTIONS, rows)

    # The verdict rests on cross-validation, so it is the same with or without a test set.
    predictions = tables.read_table(paths.AUDIT / tables.PREDICTIONS_FILE)
    areas: dict[str, Estimate] = {}
    for probe in dict.fromkeys(rows["model"]):
        validated = cases_of(probe, predictions, films).subset("cv")
        areas[probe] = validated.bootstrap(400, params.split.seed).estimates()["auc"]
    inside = tables.select(films, ~films["external"])
    cv = tables.select(films, films["subset"] == "cv")
    groups = [len(set(cv["group_id"][cv["label"] == label])) for label in params.classes]
    verdict = audit_verdict(areas, min(groups))
    held_out = params.split.test or 1 / params.split.folds
    leaks = {
        kind: _overlap(inside[f"{kind}_id"], held_out) for kind in ("twin", "patient", "group")
    }
    unnamed = sum(patient is None for patient in inside["patient_id"])
    summary = _leak_summary(leaks["group"]["random_split_leak"], unnamed, len(inside["label"]))
    if unnamed == len(inside["label"]):
        leaks["patient"]["random_split_leak"] = leaks["group"]["random_split_leak"] = None
    findings = {"verdict": verdict._asdict(), "cv_auc": areas, "leaks": leaks}
    write_json(
        paths.AUDIT / FINDINGS_FILE, findings | {"leak_summary": summary, "films": films_digest()}
    )
    print(summary)


def _leak_summary(leaked: float, unnamed: int, films: int) -> str:
    if unnamed == films:
        return "No film has a patient id, so the leak of patients across the split is unknown."
    plain = "A plain random split would leak a twin or a patient for"
    if not unnamed:
        return f"No patient crosses the split. {plain} {leaked:.1%} of its test films."
    return (
        f"{unnamed:,} of {films:,} films have no patient id, so their leak across the split is "
        f"unknown. {plain} at least {leaked:.1%} of its test films."
    )


def probe_features(films: tables.Columns) -> dict[str, NDArray[Any]]:
    image_ids, thumbnails = [], []
    for path in tables.shard_paths(paths.IMAGES):
        ids, pixels = tables.read_shard(path)
        image_ids += ids
        thumbnails += [thumbnail(film, _SIDE) for film in pixels]
    small = np.stack(thumbnails)[tables.positions(films["image_id"], image_ids)]
    frame = np.ones((_SIDE, _SIDE), bool)
    frame[_FRAME:-_FRAME, _FRAME:-_FRAME] = False
    width, height, size = (films[key].astype(float) for key in ("width", "height", "file_bytes"))

    inside = ~films["external"]

    def one_hot(column: str) -> NDArray[np.bool_]:
        values = films[column].astype(str)
        return np.asarray(values[:, None] == np.unique(values[inside]))

    shape = [width, height, width / height, size, size / (width * height)]
    features = {
        "border": small[:, frame],
        "thumbnail": np.stack([thumbnail(film, 8).ravel() for film in small]),
        "file": np.column_stack([*shape, one_hot("format")]),
    }
    # That a detail is missing can give a film away as well as its value.
    details = {column: one_hot(column) for column in ("source", "sex", "view")}
    features |= {column: own for column, own in details.items() if own.shape[1] > 1}
    ages = np.nan_to_num(films["age"], nan=-1)
    return features | ({"age": ages[:, None]} if np.ptp(ages[inside]) else {})


def _fit_probe(features: NDArray[Any], films: tables.Columns, fold: int) -> Floats:
    scored = scored_films(films, fold)
    trees = HistGradientBoostingClassifier(
        max_iter=50,
        learning_rate=0.2,
        max_leaf_nodes=12,
        max_bins=32,
        min_samples_leaf=int(np.clip(np.sum(~scored) // 20, 2, 20)),
        early_stopping=False,
        random_state=0,
    )
    with threadpool_limits(1, "openmp"):  # whole folds side by side are faster
        trees.fit(features[~scored], films["class"][~scored])
        return np.asarray(trees.predict_proba(features[scored]))


def _overlap(ids: NDArray[Any], held_out: float) -> dict[str, Any]:
    sizes = np.unique([value for value in ids if value is not None], return_counts=True)[1]
    # A held-out film is clean only if all the rest of its group is held out too.
    leaked = (sizes * (1 - held_out ** (sizes - 1.0))).sum()
    return {
        "known": len(sizes),
        "groups": int((sizes > 1).sum()),
        "films": int(sizes[sizes > 1].sum()),
        "random_split_leak": round(float(leaked) / len(ids), 4),
    }
