"""The area under the ROC curve, for training and for scoring."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def weighted_auc(
    positive: NDArray[np.bool_], scores: NDArray[Any], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """One value for each row of `weights`; NaN where a side has no films."""
    negatives = np.flatnonzero(~positive)[np.argsort(scores[~positive])]
    below = np.pad(weights[:, negatives].cumsum(axis=1), ((0, 0), (1, 0)))
    under, up_to = (
        np.searchsorted(scores[negatives], scores[positive], side) for side in ("left", "right")
    )  # a tie counts half
    wins = (weights[:, positive] * (below[:, under] + below[:, up_to])).sum(axis=1) / 2
    with np.errstate(invalid="ignore"):
        return np.asarray(wins / (weights[:, positive].sum(axis=1) * below[:, -1]))


def mean_auc(labels: NDArray[np.intp], scores: NDArray[Any]) -> float:
    """Of each class against the rest."""
    ones = np.ones((1, len(labels)))
    return float(np.mean([weighted_auc(labels == c, own, ones) for c, own in enumerate(scores.T)]))
