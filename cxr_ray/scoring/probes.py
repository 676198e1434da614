"""Models that cannot see disease."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from cxr_ray import paths
from cxr_ray.data import tables
from cxr_ray.data.twins.search import thumbnail
from cxr_ray.models.predictions import scored_films
from cxr_ray.scoring.metrics import Floats

_SIDE, _FRAME = 32, 3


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


def fit_probe(features: NDArray[Any], films: tables.Columns, fold: int) -> Floats:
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
