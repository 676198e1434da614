"""Stores a trained model with its calibration, threshold and predictions."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from cxr_ray import __version__, paths
from cxr_ray.config.schema import Params
from cxr_ray.data import tables
from cxr_ray.data.films import films_digest
from cxr_ray.errors import CxrError
from cxr_ray.models.card import CARD, MODEL_FORMAT
from cxr_ray.models.predictions import PerFold, covers, prediction_rows, scored_films
from cxr_ray.runtime.outputs import write_json
from cxr_ray.scoring.calibration import fit_calibration, operating_threshold
from cxr_ray.training import kept


def calibrate(
    params: Params, split: tables.Columns, logits: PerFold
) -> tuple[dict[str, Any], PerFold]:
    """One calibration from all folds' validation films, and the probabilities under it."""
    labels = tables.positions(split["label"], params.classes)
    val = [split["subset"][scored_films(split, fold)] == "cv" for fold in range(len(logits))]
    calibration = fit_calibration(
        np.concatenate([own[rows] for own, rows in zip(logits, val, strict=True)]),
        np.concatenate([labels[split["fold"] == fold] for fold in range(len(logits))]),
        np.repeat(np.arange(len(logits)), [rows.sum() for rows in val]),
    )
    return calibration._asdict(), calibration.probabilities(logits)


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
        "films": films_digest(),
    }
    _write_card(folder, params, common | card)


def made_from(params: Params, *parts: object) -> str:
    """A digest of the films and of the settings and code in `parts`."""
    return hashlib.sha256(repr((films_digest(), params.classes, parts)).encode()).hexdigest()[:16]


def reuse(folder: Path, params: Params, digest: str) -> bool:
    """Whether the model needed only a new threshold, which it now has."""
    if reused := kept.take_back(folder, digest):
        _write_card(folder, params, read_card(folder))
        print(f"{folder.name}: only its threshold changes, so it is not trained again.")
    return reused


def read_card(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / CARD).read_text()))


def current_predictions(params: Params, name: str, split: tables.Columns) -> tables.Columns:
    """A model's rows of the predictions table, unless it is missing or from another run."""
    folder = model_folder(params, name)
    if not (folder / CARD).exists():
        raise CxrError(f"the model {name} has not been trained: run `dvc repro`")
    card, predictions = read_card(folder), tables.read_table(folder / tables.PREDICTIONS_FILE)
    settings = architecture(params, name) if name in params.networks else {}
    stored = card | card.get("architecture", {})
    wanted = {"classes": params.classes, "films": films_digest(), **settings}
    # An earlier release's card lacks some of these.
    if not covers(predictions, split) or any(stored.get(k, v) != v for k, v in wanted.items()):
        raise CxrError(f"the model {name} is from other films or settings: run `dvc repro`")
    if kept.has_other_goal(card, params):
        raise CxrError(
            f"the model {name} holds the threshold for another operating point: run `dvc repro`. "
            "If this message comes back, run `cxr-ray upgrade` first."
        )
    return predictions


def architecture(params: Params, name: str) -> dict[str, Any]:
    # The path of a local weights file means nothing where the folder is copied to.
    return params.networks[name].model_dump() | {"weights": None}


def _write_card(folder: Path, params: Params, card: dict[str, Any]) -> None:
    split, rows = map(tables.read_table, (paths.SPLIT, folder / tables.PREDICTIONS_FILE))
    val, goal = tables.select(rows, rows["subset"] == "val"), kept.operating_goal(params)
    labels = split["label"][tables.positions(val["image_id"], split["image_id"])]
    probs = np.stack(list(val["probs"]))[:, -1]
    threshold = operating_threshold(labels == params.classes[-1], probs, **goal)
    write_json(folder / CARD, card | {"operating_point": goal | {"threshold": threshold}})


def model_folder(params: Params, name: str) -> Path:
    if name in params.networks:
        return paths.NETWORKS / name
    return (paths.ENSEMBLES if name in params.ensembles else paths.BASELINES) / name
