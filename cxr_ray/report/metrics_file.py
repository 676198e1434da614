"""What goes into metrics.json."""

import math
from typing import Any

from cxr_ray.data.selection import EXTERNAL_OVERLAP, TEST_OVERLAP
from cxr_ray.report.results import Results
from cxr_ray.scoring.scorecard import Estimates, Scorecard

_LEFT_OUT = {"external_left_out": EXTERNAL_OVERLAP, "training_left_out": TEST_OVERLAP}


def all_metrics(results: Results) -> dict[str, Any]:
    return {
        "data": {
            "images": len(results.films["image_id"]),
            "rejected": len(results.rejects),
            **{
                key: sum(reject["reason"].startswith(reason) for reject in results.rejects)
                for key, reason in _LEFT_OUT.items()
            },
            "synthetic": results.synthetic,
            "split_fingerprint": results.split_fingerprint,
            "distrust": results.verdict.alarm,
        },
        "models": {name: _model_metrics(results, card) for name, card in results.models.items()},
        "audit": {name: _flat(card.headline) for name, card in results.probes.items()},
    }


def _model_metrics(results: Results, card: Scorecard) -> dict[str, Any]:
    sections = {
        "folds": dict(enumerate(card.folds)),
        "cv": card.cv,
        card.section: _flat(card.headline),
        "operating_point": {"threshold": card.threshold, **_flat(card.operating_point)},
        "external": {source: _flat(scores) for source, (_, scores) in card.external.items()},
        "by": {
            column: {
                value: _flat(scores, "accuracy", "auc") for value, (_, scores) in parts.items()
            }
            for column, parts in card.subgroups.items()
        },
    }
    if card is not results.leader:
        difference = _flat(results.versus_leader(card), "accuracy", "auc")
        sections["minus"] = {results.leader.name: difference}
    return {name: section for name, section in sections.items() if section}


def _flat(estimates: Estimates, *only: str) -> dict[str, float]:
    return {
        name + suffix: value
        for name in only or estimates
        for suffix, value in zip(("", "_low", "_high"), estimates[name], strict=True)
    }


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, float):
        # DVC shows NaN as always changed, and -0.0 as different from 0.0.
        return None if math.isnan(value) else round(value, 4) + 0.0
    return value
