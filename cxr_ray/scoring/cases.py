"""Joins a predictions table to the films it is about."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxr_ray import paths, tables
from cxr_ray.errors import CxrError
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


def load_films(classes: list[str]) -> tables.Columns:
    """The manifest and the split, which share their order, with each label as a number."""
    manifest, split = tables.read_table(paths.MANIFEST), tables.read_table(paths.SPLIT)
    if not all(np.array_equal(manifest[key], split[key]) for key in ("image_id", "label")):
        raise CxrError(f"{paths.SPLIT} is from other films: run `dvc repro`")
    if not set(split["label"]) <= set(classes):
        raise CxrError(f"{paths.MANIFEST} is from other classes: run `dvc repro`")
    films = manifest | split
    return films | {"class": tables.positions(films["label"], classes)}


def cases_of(model: str, predictions: tables.Columns, films: tables.Columns) -> Cases:
    """A cross-validation film has its own fold's probabilities; the others, the folds' mean."""
    own = tables.select(predictions, predictions["model"] == model)
    film = tables.positions(own["image_id"], films["image_id"])
    rows = np.stack(list(own["probs"]))
    sums = np.zeros((len(films["image_id"]), rows.shape[1]))
    np.add.at(sums, film, rows)
    return Cases(films, sums / np.bincount(film)[:, None])
