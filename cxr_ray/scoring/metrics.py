"""Every metric, for many weightings of the same films at once, which is what a bootstrap needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxr_ray.scoring.auc import weighted_auc

Floats = NDArray[np.float64]
Labels = NDArray[np.intp]

METRICS = (
    "accuracy", "balanced_accuracy", "sensitivity", "specificity", "precision", "f1", "mcc",
    "auc", "brier", "ece",
)  # fmt: skip
CALIBRATION_BINS = 10


def score(labels: Labels, probs: Floats) -> dict[str, float]:
    """Of two classes the last is positive; more are macro-averaged. NaN where undefined."""
    scores = weighted_scores(labels, probs, np.ones((1, len(labels))))
    return {name: float(values[0]) for name, values in scores.items()}


def weighted_scores(labels: Labels, probs: Floats, weights: Floats) -> dict[str, Floats]:
    """One value of each metric for each row of `weights`."""
    classes = probs.shape[1]
    present = np.unique(labels)
    matrix = confusion(labels, probs, weights)
    rates = _class_rates(matrix)
    reported = [1] if classes == 2 else present
    total = weights.sum(axis=1)
    right = np.trace(matrix, axis1=1, axis2=2)
    actual, called = matrix.sum(axis=2), matrix.sum(axis=1)
    spread = (total**2 - (actual**2).sum(axis=1)) * (total**2 - (called**2).sum(axis=1))
    agreement = right * total - (actual * called).sum(axis=1)
    undefined = np.full(len(weights), np.nan)
    comparable = len(present) > 1
    squared_error = ((probs - np.eye(classes)[labels]) ** 2).sum(axis=1) / (
        2 if classes == 2 else 1
    )
    bins, confidence, correct = confidence_bins(labels, probs)
    gaps = weights @ (np.eye(CALIBRATION_BINS)[bins] * (correct - confidence)[:, None])
    areas = (
        [weighted_auc(labels == c, probs[:, c], weights) for c in reported] if comparable else []
    )
    return {
        "accuracy": right / total,
        "balanced_accuracy": rates["sensitivity"][:, present].mean(axis=1),
        **{name: values[:, reported].mean(axis=1) for name, values in rates.items()},
        "mcc": _ratio(agreement, np.sqrt(spread.clip(0)), 0) if comparable else undefined,
        "auc": np.mean(areas, axis=0) if comparable else undefined,
        "brier": weights @ squared_error / total,
        "ece": np.abs(gaps).sum(axis=1) / total,
    }


def confusion(labels: Labels, probs: Floats, weights: Floats) -> Floats:
    """Indexed by weighting, actual class and predicted class."""
    classes = probs.shape[1]
    called = np.eye(classes)[probs.argmax(axis=1)]
    rows = [weights[:, labels == c] @ called[labels == c] for c in range(classes)]
    return np.stack(rows, axis=1)


def per_class(labels: Labels, probs: Floats) -> list[dict[str, float]]:
    """A row for each class, then the macro average and the average weighted by support."""
    ones = np.ones((1, len(labels)))
    matrix = confusion(labels, probs, ones)
    support = matrix[0].sum(axis=1)
    columns = {name: values[0] for name, values in _class_rates(matrix).items()}
    columns["auc"] = np.concatenate(
        [weighted_auc(labels == c, p, ones) for c, p in enumerate(probs.T)]
    )
    seen = support > 0
    for name, values in columns.items():
        averages = [values[seen].mean(), np.average(values[seen], weights=support[seen])]
        columns[name] = np.append(values, averages)
    columns["support"] = np.append(support, [len(labels)] * 2)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def confidence_bins(labels: Labels, probs: Floats) -> tuple[Labels, Floats, Floats]:
    """For each film: its bin, the probability of the class it was given, and 1 if that is right."""
    confidence = probs.max(axis=1)
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp)
    return bins, confidence, (probs.argmax(axis=1) == labels).astype(float)


def _class_rates(matrix: Floats) -> dict[str, Floats]:
    hits = np.diagonal(matrix, axis1=1, axis2=2)
    actual, called = matrix.sum(axis=2), matrix.sum(axis=1)
    others = actual.sum(axis=1, keepdims=True) - actual
    return {
        "sensitivity": _ratio(hits, actual),
        "specificity": _ratio((others - (called - hits)).clip(0), others),
        "precision": np.where(actual > 0, _ratio(hits, called, 0), np.nan),
        "f1": np.where(actual > 0, _ratio(2 * hits, actual + called), np.nan),
    }


def _ratio(top: NDArray[Any], bottom: NDArray[Any], otherwise: float = np.nan) -> Floats:
    ratios = np.full(top.shape, float(otherwise))
    np.divide(top, bottom, out=ratios, where=bottom > 1e-12)
    return ratios
