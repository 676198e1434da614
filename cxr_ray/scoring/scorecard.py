"""All the scores of one model or probe."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxr_ray.config.evaluate import Evaluate
from cxr_ray.models.calibration import calls
from cxr_ray.scoring import metrics
from cxr_ray.scoring.calibration import operating_threshold
from cxr_ray.scoring.cases import Cases
from cxr_ray.scoring.intervals import Bootstrap, Estimate

Estimates = dict[str, Estimate]
_AGE_BANDS = {"0 to 17": 0, "18 to 39": 18, "40 to 59": 40, "60 to 79": 60, "80 and over": 80}
_MOST_SUBGROUPS = 20


@dataclass(frozen=True)
class Scorecard:
    name: str
    cases: Cases
    settings: Evaluate

    @cached_property
    def section(self) -> str:
        """Where the headline scores come from: the test set, or else all folds' predictions."""
        return "test" if "test" in self.cases.films["subset"] else "pooled"

    @cached_property
    def main(self) -> Cases:
        return self.cases.subset("test" if self.section == "test" else "cv")

    @cached_property
    def draws(self) -> Bootstrap:
        return self._bootstrap(self.main)

    @cached_property
    def headline(self) -> Estimates:
        return self.draws.estimates()

    @cached_property
    def folds(self) -> list[dict[str, float]]:
        cv = self.cases.subset("cv")
        parts = [cv.where(cv.films["fold"] == fold) for fold in np.unique(cv.films["fold"])]
        return [metrics.score(part.labels, part.probs) for part in parts]

    @cached_property
    def cv(self) -> dict[str, float]:
        summary: dict[str, float] = {}
        for name in metrics.METRICS:
            values = [fold[name] for fold in self.folds]
            summary |= {name: float(np.mean(values)), f"{name}_sd": float(np.std(values, ddof=1))}
        return summary

    @cached_property
    def external(self) -> dict[str, tuple[int, Estimates]]:
        outside = self.cases.subset("external")
        return self._by(outside, outside.films["source"])

    @cached_property
    def subgroups(self) -> dict[str, dict[str, tuple[int, Estimates]]]:
        films = self.main.films
        bands = np.full(len(self.main), None)
        for band, youngest in _AGE_BANDS.items():
            bands[films["age"] >= youngest] = band
        columns = {key: films[key] for key in ("source", "view", "sex")} | {"age": bands}
        return {
            key: self._by(self.main, values)
            for key, values in columns.items()
            if 1 < len(set(values) - {None}) <= _MOST_SUBGROUPS
        }

    @cached_property
    def threshold(self) -> float:
        """For the last class against the rest, from validation films alone."""
        cv = self.cases.subset("cv")
        return operating_threshold(
            cv.labels == cv.probs.shape[1] - 1,
            cv.probs[:, -1],
            self.settings.operating_metric,
            self.settings.operating_target,
        )

    @cached_property
    def operating_point(self) -> Estimates:
        main = self.main
        positive = (main.labels == main.probs.shape[1] - 1).astype(np.intp)
        called = np.eye(2)[(main.probs[:, -1] >= self.threshold).astype(int)]
        scores = self.estimates(Cases(main.films | {"class": positive}, called))
        return {name: scores[name] for name in ("sensitivity", "specificity", "precision")}

    @property
    def confusion(self) -> NDArray[np.int64]:
        ones = np.ones((1, len(self.main)))
        return np.asarray(metrics.confusion(self.main.labels, self.main.probs, ones)[0], np.int64)

    @property
    def per_class(self) -> list[dict[str, float]]:
        return metrics.per_class(self.main.labels, self.main.probs)

    @property
    def majority_accuracy(self) -> float:
        """Of calling every film the class that is commonest in cross-validation."""
        return float(
            np.mean(self.main.labels == np.bincount(self.cases.subset("cv").labels).argmax())
        )

    def recall(self, cases: Cases, label: int, threshold: float | None) -> Estimate:
        own = cases.where(cases.labels == label)
        called = np.eye(own.probs.shape[1])[calls(own.probs, threshold)]
        return self.estimates(Cases(own.films, called))["accuracy"]

    def estimates(self, cases: Cases) -> Estimates:
        return self._bootstrap(cases).estimates()

    def _bootstrap(self, cases: Cases) -> Bootstrap:
        return cases.bootstrap(self.settings.resamples, self.settings.seed)

    def _by(self, cases: Cases, values: NDArray[Any]) -> dict[str, tuple[int, Estimates]]:
        parts = {value: cases.where(values == value) for value in sorted(set(values) - {None})}
        return {key: (len(part), self.estimates(part)) for key, part in parts.items()}
