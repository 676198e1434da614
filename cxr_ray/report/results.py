"""A finished run, read back from its tables."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.data import tables
from cxr_ray.data.films import films_digest, load_films
from cxr_ray.errors import CxrError
from cxr_ray.models.predictions import covers
from cxr_ray.runtime.csv_files import read_csv
from cxr_ray.scoring.cases import cases_of
from cxr_ray.scoring.scorecard import Estimates, Scorecard
from cxr_ray.scoring.verdict import FINDINGS_FILE, Verdict, with_model
from cxr_ray.training.saving import current_predictions

SYNTHETIC = "These films are synthetic phantoms: the scores say nothing about patients."


@dataclass(frozen=True)
class Results:
    params: Params
    films: tables.Columns
    rejects: list[dict[str, str]]
    models: dict[str, Scorecard]
    probes: dict[str, Scorecard]
    findings: dict[str, Any]

    @classmethod
    def load(cls, params: Params) -> "Results":
        films = load_films(params.classes)
        predictions = {
            name: current_predictions(params, name, films) for name in params.model_names
        }
        audited = tables.read_table(paths.AUDIT / tables.PREDICTIONS_FILE)
        findings = json.loads((paths.AUDIT / FINDINGS_FILE).read_text())
        if not covers(audited, films) or findings.get("films") not in (None, films_digest()):
            raise CxrError(f"{paths.AUDIT} is from other films: run `dvc repro`")
        models, probes = (
            {
                name: Scorecard(name, cases_of(name, rows, films), params.evaluate)
                for name, rows in own.items()
            }
            for own in (predictions, dict.fromkeys(findings["cv_auc"], audited))
        )
        return cls(params, films, read_csv(paths.REJECTS), models, probes, findings)

    @cached_property
    def ranked(self) -> list[Scorecard]:
        """By cross-validation: the test set chooses nothing, not even what is shown first.

        By AUC, as accuracy can be won without ever finding a rare class.
        """
        return sorted(self.models.values(), key=lambda card: (-card.cv["auc"], card.cv["brier"]))

    @property
    def leader(self) -> Scorecard:
        return self.ranked[0]

    @property
    def leading_network(self) -> Scorecard:
        return next(card for card in self.ranked if card.name in self.params.networks)

    def versus_leader(self, card: Scorecard) -> Estimates:
        return card.draws.minus(self.leader.draws)

    @cached_property
    def verdict(self) -> Verdict:
        return with_model(Verdict(**self.findings["verdict"]), self.leader, self.params.classes)

    @property
    def synthetic(self) -> bool:
        return bool(self.films["synthetic"].any())

    @property
    def split_fingerprint(self) -> str:
        """Equal fingerprints mean the same pixels with the same labels in the same folds."""
        columns = (self.films[key] for key in ("pixel_sha256", "label", "subset", "fold"))
        lines = sorted("/".join(map(str, row)) for row in zip(*columns, strict=True))
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]

    def learning_curves(self, network: str) -> list[dict[str, float]]:
        rows = read_csv(paths.NETWORKS / network / "history.csv")
        return [{key: float(value) for key, value in row.items()} for row in rows]
