"""95% intervals by a Bayesian bootstrap over groups of patients and twins.

A plain bootstrap of a perfect score is perfect every time. So each draw also holds an unseen
group, shared among the classes, and is scored twice: with that group wrong and with it right.
The interval spans both. For the accuracy of ungrouped films this is the Clopper-Pearson interval.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cxr_ray.scoring.metrics import METRICS, Floats, Labels, score, weighted_scores

_WEIGHTS_AT_ONCE = 1_000_000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Bootstrap:
    point: dict[str, float]
    draws: dict[str, Floats]  # two rows: the unseen group wrong, then right

    def estimates(self) -> dict[str, Estimate]:
        return {name: _estimate(self.point[name], self.draws[name]) for name in METRICS}

    def minus(self, other: "Bootstrap") -> dict[str, Estimate]:
        """Paired differences, for two models on the same films with the same seed."""
        return {
            name: _estimate(
                self.point[name] - other.point[name], self.draws[name] - other.draws[name][::-1]
            )
            for name in METRICS
        }


def bootstrap(
    labels: Labels, probs: Floats, groups: NDArray[Any], resamples: int, seed: int
) -> Bootstrap:
    names, group = np.unique(groups, return_inverse=True)
    present, classes = np.unique(labels), probs.shape[1]
    all_labels = np.append(labels, present)
    wrong = [_typical_call(probs, (label + 1) % classes) for label in present]
    outcomes = [np.vstack([probs, wrong]), np.vstack([probs, np.eye(classes)[present]])]
    rng = np.random.default_rng(seed)
    parts = []
    block = max(1, _WEIGHTS_AT_ONCE // len(labels))
    for start in range(0, resamples, block):
        count = min(block, resamples - start)
        seen = rng.standard_exponential((count, len(names)))[:, group]
        unseen = rng.gamma(1 / len(present), len(labels) / len(names), (count, len(present)))
        weights = np.hstack([seen, unseen])
        parts.append([weighted_scores(all_labels, outcome, weights) for outcome in outcomes])
    draws = {name: np.hstack([[w[name], r[name]] for w, r in parts]) for name in METRICS}
    return Bootstrap(score(labels, probs), draws)


def _typical_call(probs: Floats, called: int) -> Floats:
    """The probabilities of the middle film among those given this class."""
    rows = probs[probs.argmax(axis=1) == called]
    if not len(rows):
        rows = np.eye(probs.shape[1])[[called]]
    return np.asarray(rows[np.argsort(rows[:, called])[len(rows) // 2]])


def _estimate(value: float, draws: Floats) -> Estimate:
    if np.isnan(value):
        return Estimate(value, value, value)
    low, high = np.nanquantile(draws, [0.025, 0.975], axis=1)
    return Estimate(value, min(value, float(low.min())), max(value, float(high.max())))
