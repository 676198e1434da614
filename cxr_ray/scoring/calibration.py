"""Fits a model's calibration and its threshold on validation films."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxr_ray.models.calibration import Calibration


def fit_calibration(
    logits: NDArray[Any], labels: NDArray[np.intp], folds: NDArray[np.intp]
) -> Calibration:
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    count, classes = logits.shape
    # Softened targets, as Platt's: a small set without errors must not license certainty.
    targets = (np.eye(classes)[labels] * count + 1) / (count + classes)
    # Classical models' scores have any scale and any centre, so the search is in their own.
    logits = logits.astype(np.float64)
    centre = logits.mean(axis=0)
    spread = float(np.ptp(logits - centre, axis=1).mean()) or 1.0
    # Each fold's model may lean its own way, which would blur the threshold that they share. How
    # much of that to take out is fitted too, as a sure model's mean says little of its boundary.
    leans = _means(logits - _means(logits, labels)[labels], folds) / spread
    terms = np.stack([(logits - centre) / spread, -leans[folds]])

    def loss(guess: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logs = log_softmax(np.tensordot(guess[:2], terms, 1) + guess[2:], axis=1)
        errors = (np.exp(logs) - targets) / count
        slopes = np.append((errors * terms).sum(axis=(1, 2)), errors.sum(axis=0))
        return -(targets * logs).sum() / count, slopes

    bounds = [(1e-2, 1e2), (0, 1e2), *[(None, None)] * classes]
    start = np.append([1.0, 0.0], np.zeros(classes))
    sharpness, correction, *shifts = minimize(loss, start, jac=True, bounds=bounds, tol=1e-10).x
    temperature = float(spread / sharpness)
    offsets = shifts - centre / temperature - correction * leans
    return Calibration(temperature, (offsets - offsets[:, :1]).tolist())


def _means(rows: NDArray[np.float64], parts: NDArray[np.intp]) -> NDArray[np.float64]:
    return np.stack([rows[parts == part].mean(axis=0) for part in range(parts.max() + 1)])


def operating_threshold(
    positive: NDArray[np.bool_], probs: NDArray[np.float64], metric: str, target: float
) -> float:
    """At it, a film is positive. It leaves the even cut only as far as the target demands.

    The even cut weighs both classes alike, and for calibrated probabilities is the prevalence. A
    good model passes the target there, and holding it to the target would miss clear cases.
    """
    sign = 1 if metric == "sensitivity" else -1
    own, others = (sign * probs[positive == (sign == side)] for side in (1, -1))
    last = np.sort(own)[::-1][int(np.ceil(target * len(own) - 1e-9)) - 1]
    if sign * positive.mean() < last:
        return float(positive.mean())
    # Up to the other side's next film, a looser cut costs nothing.
    costly = others[others < last].max(initial=0 if sign == 1 else -1)
    free = own[(own > costly) & (own <= last)].min(initial=last)
    cut = sign * (free + costly) / 2
    return float(min(cut, last) if sign == 1 else max(cut, np.nextafter(-last, 2)))
