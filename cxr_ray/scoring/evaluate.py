"""The evaluate stage: metrics.json, DVC's plots, the report, and a table in the terminal."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from cxr_ray import paths
from cxr_ray.config import Params
from cxr_ray.csv_files import write_csv
from cxr_ray.data.selection import EXTERNAL_OVERLAP, TEST_OVERLAP
from cxr_ray.outputs import write_json
from cxr_ray.progress import print_table, printable
from cxr_ray.scoring.figures import roc_points
from cxr_ray.scoring.report import REPORT, interval, number, write_report
from cxr_ray.scoring.results import SYNTHETIC, Results
from cxr_ray.scoring.scorecard import Estimates, Scorecard

_LEFT_OUT = {"external_left_out": EXTERNAL_OVERLAP, "training_left_out": TEST_OVERLAP}


def run(params: Params) -> None:
    results = Results.load(params)
    _write_plots(results)
    write_report(results)
    write_json(paths.METRICS, _rounded(_metrics(results)))
    _print_summary(results)


def _metrics(results: Results) -> dict[str, Any]:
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


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, float):
        # DVC shows NaN as always changed, and -0.0 as different from 0.0.
        return None if math.isnan(value) else round(value, 4) + 0.0
    return value


def _write_plots(results: Results) -> None:
    folder, classes, main = paths.REPORTS / "plots", results.params.classes, results.leader.main
    calls = sorted(zip(main.labels, main.probs.argmax(axis=1), strict=True))
    named = [(classes[actual], classes[called]) for actual, called in calls]
    write_csv(folder / "confusion.csv", ["actual", "predicted"], named)
    points = np.column_stack(roc_points(main, len(classes) - 1)).round(4).tolist()
    write_csv(folder / "roc.csv", ["false_positive_rate", "true_positive_rate"], points)
    columns = ["loss", "val_loss", "accuracy", "val_accuracy"]
    by_epoch = defaultdict(list)
    for row in results.learning_curves(results.leading_network.name):
        by_epoch[int(row["epoch"])].append([row[column] for column in columns])
    means = [
        [epoch, *np.mean(folds, axis=0).round(4).tolist()] for epoch, folds in by_epoch.items()
    ]
    write_csv(folder / "learning.csv", ["epoch", *columns], means)


def _print_summary(results: Results) -> None:
    leader = results.leader
    cards = [(card.name, card) for card in results.ranked]
    cards += [(f"probe: {name}", card) for name, card in results.probes.items()]
    section, classes = leader.section, results.params.classes
    header = ["", "cv AUC", f"{section} AUC", "accuracy", "sensitivity", "specificity"]
    rows = [
        [name, f"{card.cv['auc']:.3f}"]
        + [interval(card.headline[metric]) for metric in ("auc", "accuracy")]
        + [number(card.headline[metric].value) for metric in ("sensitivity", "specificity")]
        + [interval(scores["auc"]) for _, scores in card.external.values()]
        for name, card in cards
    ]
    majority = ["majority class", "0.500", "0.500", number(leader.majority_accuracy)]
    print_table(header + [f"{source} AUC" for source in leader.external], [*rows, majority])
    print(f"\nAt the threshold from which `predict` calls a film {printable(classes[-1])}:")
    print_table(
        ["", "threshold", *(f"{section} {metric}" for metric in leader.operating_point)],
        [
            [card.name, f"{card.threshold:.4g}", *map(interval, card.operating_point.values())]
            for card in results.ranked
        ],
    )
    print(f"\n{results.verdict}")
    if results.synthetic:
        print(SYNTHETIC)
    print(f"Report: {REPORT}")
