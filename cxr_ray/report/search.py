"""What a search leaves: its trials, the optimizer table and chart, and the best settings."""

import math
from collections import defaultdict
from typing import Any

from cxr_ray import paths
from cxr_ray.config.tune import Search
from cxr_ray.errors import CxrError
from cxr_ray.report.figures import grouped_bars
from cxr_ray.runtime.csv_files import write_csv
from cxr_ray.runtime.outputs import write_json, write_whole
from cxr_ray.runtime.progress import print_table
from cxr_ray.training.fit import Epoch
from cxr_ray.training.search_space import DIVERGED, SCORES, Trial, searched_keys


def write_results(
    name: str, search: Search, trials: list[Trial], records: list[list[Epoch]]
) -> None:
    keys = searched_keys(search)
    rows: list[dict[str, Any]] = []
    for trial, epochs in zip(trials, records, strict=True):
        for count in trial.read_at:
            scores = epochs[count - 1] if count <= len(epochs) else {}
            rows.append(
                {key: getattr(trial.settings, key) for key in keys}
                | {"epochs": count}
                | {key: round(scores.get(key, math.nan), 4) for key in SCORES}
                | {"status": "scored" if scores else "diverged" if DIVERGED in epochs else "pruned"}
            )
    scored = [row for row in rows if row["status"] == "scored"]
    if not scored:
        raise CxrError(f"tune.{name}: every trial diverged; try lower learning rates")
    # Not by accuracy, which a trial can win without ever finding a rare class.
    best = min(scored, key=lambda row: (-row["auc"], row["loss"]))
    folder = paths.SEARCHES / name
    write_csv(folder / "trials.csv", list(rows[0]), [list(row.values()) for row in rows])

    table: dict[str, dict[int, float]] = defaultdict(dict)
    for row in sorted(scored, key=lambda row: row["accuracy"]):
        table[row.get("optimizer", trials[0].settings.optimizer)][row["epochs"]] = row["accuracy"]
    names = list(search.space.optimizer or table)
    table = {optimizer: table[optimizer] for optimizer in names}
    counts = sorted({row["epochs"] for row in rows})
    grid = [[count, *(bars.get(count, "") for bars in table.values())] for count in counts]
    write_csv(folder / "optimizers.csv", ["epochs", *table], grid)
    write_whole(folder / "optimizers.svg", grouped_bars(table, "Epochs", "Validation accuracy"))

    settings = {key: best[key] for key in (*keys, "epochs")}
    scores = {key: best[key] for key in ("auc", "accuracy")}
    write_json(folder / "best.json", {"network": search.network, "settings": settings, **scores})
    print_table(["epochs", *table], grid)
    print(f"Best on validation: {settings}, AUC {best['auc']}, accuracy {best['accuracy']}.")
    print(f"To train with these: cxr-ray adopt {name}")
