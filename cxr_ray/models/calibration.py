"""From a model's scores to probabilities, and from those to a call."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Calibration(NamedTuple):
    temperature: float
    # By fold and class. Class weights shift the odds of a class, which no temperature can undo.
    offsets: list[list[float]]

    def probabilities(self, logits: Iterable[NDArray[Any]]) -> list[NDArray[np.float64]]:
        """Both are by fold, film and class."""
        folds = zip(logits, self.offsets, strict=True)
        return [softmax(own.astype(np.float64) / self.temperature + shift) for own, shift in folds]


def softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float64)
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def calls(probs: NDArray[np.float64], threshold: float | None) -> NDArray[np.intp]:
    """Of two classes, the positive one from its threshold on. Of more, the likeliest."""
    if threshold is None or probs.shape[1] > 2:
        return np.asarray(probs.argmax(axis=1))
    return np.asarray(probs[:, 1] >= threshold, np.intp)
