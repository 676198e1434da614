"""Every model's rows of the one predictions table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxr_ray.data import tables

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


def covers(predictions: tables.Columns, split: tables.Columns) -> bool:
    """Whether each fold's rows are for the films that the split now gives it."""
    return all(
        set(predictions["image_id"][predictions["fold"] == fold])
        == set(split["image_id"][scored_films(split, fold)])
        for fold in np.unique(split["fold"][split["subset"] == "cv"])
    )
