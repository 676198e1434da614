"""Joins a predictions table to the films it is about."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxr_ray.data import tables
from cxr_ray.scoring.intervals import Bootstrap, bootstrap
from cxr_ray.scoring.metrics import Floats, Labels


@dataclass(frozen=True)
class Cases:
    """Films, and one model's probabilities for them."""

    films: tables.Columns
    probs: Floats

    @property
    def labels(self) -> Labels:
        return self.films["class"]

    def __len__(self) -> int:
        return len(self.probs)

    def where(self, rows: NDArray[Any]) -> "Cases":
        return Cases(tables.select(self.films, rows), self.probs[rows])

    def subset(self, name: str) -> "Cases":
        return self.where(self.films["subset"] == name)

    def bootstrap(self, resamples: int, seed: int) -> Bootstrap:
        return bootstrap(self.labels, self.probs, self.films["group_id"], resamples, seed)


def cases_of(model: str, predictions: tables.Columns, films: tables.Columns) -> Cases:
    """A cross-validation film has its own fold's probabilities; the others, the folds' mean."""
    own = tables.select(predictions, predictions["model"] == model)
    film = tables.positions(own["image_id"], films["image_id"])
    rows = np.stack(list(own["probs"]))
    sums = np.zeros((len(films["image_id"]), rows.shape[1]))
    np.add.at(sums, film, rows)
    return Cases(films, sums / np.bincount(film)[:, None])
