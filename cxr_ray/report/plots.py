"""The tables that DVC plots."""

from collections import defaultdict

import numpy as np

from cxr_ray import paths
from cxr_ray.report.figures import roc_points
from cxr_ray.report.results import Results
from cxr_ray.runtime.csv_files import write_csv


def write_plots(results: Results) -> None:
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
