"""Temperature scaling."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def softmax(logits: NDArray[Any], temperature: float = 1.0) -> NDArray[np.float64]:
    scaled = logits.astype(np.float64) / temperature
    powers = np.exp(scaled - scaled.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def fit_temperature(logits: NDArray[Any], labels: NDArray[np.intp]) -> float:
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    count, classes = logits.shape
    # Platt's softened targets: a small set without errors must not license certainty.
    targets = (np.eye(classes)[labels] * count + 1) / (count + classes)
    # Classical models' scores come on any scale, so the search is around their own.
    spread = float(np.ptp(logits, axis=1).mean()) or 1.0

    def loss(log_ratio: float) -> float:
        scaled = logits.astype(np.float64) / (spread * np.exp(log_ratio))
        return float(-(targets * log_softmax(scaled, axis=1)).sum())

    return float(spread * np.exp(minimize_scalar(loss, bounds=(-5, 5), method="bounded").x))
