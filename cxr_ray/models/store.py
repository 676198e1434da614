"""A model's folder: its card, model.json, and its rows of the predictions table."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxr_ray import __version__, paths, tables
from cxr_ray.config import Params
from cxr_ray.models.card import CARD, MODEL_FORMAT
from cxr_ray.outputs import write_whole
from cxr_ray.scoring.calibration import fit_temperature, softmax

PerFold = Sequence[NDArray[Any]]


def scored_films(split: tables.Columns, fold: int) -> NDArray[np.bool_]:
    """What a fold's model predicts: its own validation films, and all that are held out."""
    return np.asarray((split["fold"] == fold) | (split["subset"] != "cv"))


def prediction_rows(name: str, split: tables.Columns, probabilities: PerFold) -> dict[str, Any]:
    scored = [np.flatnonzero(scored_films(split, fold)) for fold in range(len(probabilities))]
    films = tables.select(split, np.concatenate(scored))
    return {
        "model": [name] * len(films["image_id"]),
        "fold": [fold for fold, rows in enumerate(scored) for _ in rows],
        "subset": np.where(films["subset"] == "cv", "val", films["subset"]),
        "image_id": films["image_id"],
        "probs": np.concatenate(probabilities).tolist(),
    }


def calibrate(params: Params, split: tables.Columns, logits: PerFold) -> tuple[float, PerFold]:
    """One temperature from all folds' validation films, and the probabilities under it."""
    labels = tables.positions(split["label"], params.classes)
    val = [split["subset"][scored_films(split, fold)] == "cv" for fold in range(len(logits))]
    temperature = fit_temperature(
        np.concatenate([own[rows] for own, rows in zip(logits, val, strict=True)]),
        np.concatenate([labels[split["fold"] == fold] for fold in range(len(logits))]),
    )
    return temperature, [softmax(own, temperature) for own in logits]


def write_model(
    folder: Path, params: Params, split: tables.Columns, probabilities: PerFold, **card: Any
) -> None:
    """Call last: a folder counts as a model once it has its card."""
    rows = prediction_rows(folder.name, split, probabilities)
    tables.write_table(folder / tables.PREDICTIONS_FILE, tables.PREDICTIONS, rows)
    films = tables.read_table(paths.MANIFEST)
    common = {
        "format_version": MODEL_FORMAT,
        "cxr_ray_version": __version__,
        "classes": params.classes,
        "folds": params.split.folds,
        "synthetic": bool(films["synthetic"][~films["external"]].any()),
        "preprocessing": {"image_size": params.image.size, "resize": "bilinear, anti-aliased"},
    }
    write_whole(folder / CARD, f"{json.dumps(common | card, indent=2)}\n".encode())


def model_folder(params: Params, name: str) -> Path:
    if name in params.networks:
        return paths.NETWORKS / name
    return (paths.ENSEMBLES if name in params.ensembles else paths.BASELINES) / name
