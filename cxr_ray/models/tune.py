"""The tune stage: Ray Tune runs train's own loop on other settings, scored on validation folds."""

import json
import math
import shutil
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from cxr_ray import paths
from cxr_ray.cluster import ray_session, silence_ray_loggers, usable_cpus, usable_gpus
from cxr_ray.config import Params, Search
from cxr_ray.csv_files import write_csv
from cxr_ray.errors import CxrError
from cxr_ray.models.architectures import Classifier
from cxr_ray.models.fit import Diverged, Epoch, Fit, kept_epoch
from cxr_ray.models.hardware import claim_device
from cxr_ray.models.inputs import Inputs, blaming, load_inputs
from cxr_ray.models.search_space import Trial, plan_trials, searched_keys
from cxr_ray.models.train import plan_workers, run_digest
from cxr_ray.progress import print_table, progress_bar
from cxr_ray.scoring.figures import grouped_bars

_RECORD = "record.json"
_DIVERGED: Epoch = {}  # ends the record of a trial whose loss blew up


def run(params: Params, name: str) -> None:
    search = params.tune[name]
    base = params.networks[search.network]
    trials = plan_trials(name, search, base)
    folds = range(search.folds or params.split.folds)
    with blaming(search.network):
        model = Classifier(base, len(params.classes))
    home = (paths.CHECKPOINTS / "tune" / name).resolve()
    with ray_session(params.cluster):
        inputs = load_inputs(params, base, model, held_out=False)
        # A pruned trial's record holds only among the trials that it was pruned against.
        scope = zlib.crc32(search.model_dump_json().encode()) if search.strategy == "random" else 0
        folders = [
            home / f"{run_digest('tune', trial.settings, inputs)}-{len(folds)}-{scope}"
            for trial in trials
        ]
        for stale in set(home.glob("*")) - set(folders):
            shutil.rmtree(stale)
        home.mkdir(parents=True, exist_ok=True)
        # Finished trials keep their records, so adopting the winner does not repeat the search.
        todo = [pair for pair in zip(trials, folders, strict=True) if not _record(pair[1])["done"]]
        print(f"{name}: {len(trials)} trials, {len(trials) - len(todo)} of them already done.")
        if todo:
            _run_trials(params, name, inputs, model, todo, folds)
    _write_results(name, search, trials, [_record(folder)["epochs"] for folder in folders])


def _record(folder: Path) -> dict[str, Any]:
    path = folder / _RECORD
    return json.loads(path.read_text()) if path.exists() else {"done": False, "epochs": []}


def _write_record(folder: Path, epochs: list[Epoch], done: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "record.partial").write_text(json.dumps({"done": done, "epochs": epochs}))
    (folder / "record.partial").replace(folder / _RECORD)


def _run_trials(
    params: Params,
    name: str,
    inputs: Inputs,
    model: Classifier,
    todo: list[tuple[Trial, Path]],
    folds: range,
) -> None:
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler

    silence_ray_loggers()
    plan = plan_workers(len(todo), usable_cpus(params.cluster), usable_gpus(params.cluster))
    lengths = [trial.settings.epochs for trial, _ in todo]
    reached = [0] * len(todo)

    class Follow(tune.Callback):
        def setup(self, **_: Any) -> None:
            self.bar = progress_bar(f"tune {name}", sum(lengths), "epoch")

        def __getstate__(self) -> dict[str, Any]:  # Tune pickles its callbacks
            return {}

        def on_experiment_end(self, **_: Any) -> None:
            self.bar.close()

        def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
            reached[trial.config["index"]] = result["epoch"]
            self.bar.update(sum(reached) - self.bar.n)

        def on_trial_complete(self, trial: Any, **_: Any) -> None:
            index = trial.config["index"]
            folder = todo[index][1]
            _write_record(folder, _record(folder)["epochs"], done=True)
            for checkpoint in folder.glob("*.pt"):
                checkpoint.unlink()
            self.on_trial_result(trial, {"epoch": lengths[index]})

    def trainable(config: dict[str, int], inputs: Inputs, model: Classifier) -> None:
        device = claim_device(plan.use_gpu, plan.cpus_each)
        _run_trial(*todo[config["index"]], inputs, model, folds, device)

    scheduler = None
    if params.tune[name].strategy == "random":
        first = min(trial.read_at[0] for trial, _ in todo)
        grace = max(1, min(first, max(lengths) // 4))
        # By loss: early accuracies are often tied at chance.
        scheduler = ASHAScheduler("epoch", "loss", "min", max(lengths), grace, reduction_factor=2)
    resources = {"cpu": plan.cpus_each, "gpu": int(plan.use_gpu)}
    with tempfile.TemporaryDirectory(dir=todo[0][1].parent) as storage:
        outcome = tune.Tuner(
            tune.with_resources(
                tune.with_parameters(trainable, inputs=inputs, model=model), resources
            ),
            param_space={"index": tune.grid_search(list(range(len(todo))))},
            tune_config=tune.TuneConfig(
                scheduler=scheduler, max_concurrent_trials=plan.workers, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                storage_path=str(Path(storage).resolve()),
                callbacks=[Follow()],
                failure_config=tune.FailureConfig(max_failures=2),
                verbose=0,
            ),
        ).fit()
    if outcome.errors:
        raise outcome.errors[0]
    if not all(_record(folder)["done"] for _, folder in todo):
        raise KeyboardInterrupt  # Tune swallows Ctrl-C and returns what it has


def _run_trial(
    trial: Trial, folder: Path, inputs: Inputs, template: Classifier, folds: range, device: Any
) -> None:
    """The folds advance together, so that a trial can be judged, and pruned, at every epoch."""
    from ray import tune

    settings, rows = trial.settings, inputs.rows(device)
    runs = [
        Fit(
            template.with_head(settings),
            settings,
            rows,
            inputs.fold(fold),
            folder / f"fold-{fold}.pt",
        ).epochs()
        for fold in folds
    ]
    histories: list[list[Epoch]] = [[] for _ in folds]
    epochs: list[Epoch] = []
    for epoch in range(1, settings.epochs + 1):
        try:
            for history, fit in zip(histories, runs, strict=True):
                if figures := next(fit, None):  # None once this fold has stopped early
                    history.append(figures)
        except Diverged:
            _write_record(folder, [*epochs, _DIVERGED], done=False)
            # Tune's scheduler needs a score from every trial.
            tune.report({"epoch": settings.epochs, "loss": 1e9})
            return
        # What train would keep if this were its last epoch.
        kept = [kept_epoch(history, settings.patience) for history in histories]
        means = {
            key: float(np.mean([e[f"val_{key}"] for e in kept])) for key in ("accuracy", "loss")
        }
        epochs.append({"epoch": epoch, **means})
        _write_record(folder, epochs, done=False)
        tune.report(epochs[-1])


def _write_results(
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
                | {key: round(scores.get(key, math.nan), 4) for key in ("accuracy", "loss")}
                | {
                    "status": "scored"
                    if scores
                    else "diverged"
                    if _DIVERGED in epochs
                    else "pruned"
                }
            )
    scored = [row for row in rows if row["status"] == "scored"]
    if not scored:
        raise CxrError(f"tune.{name}: every trial diverged; try lower learning rates")
    best = min(scored, key=lambda row: (-row["accuracy"], row["loss"]))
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
    (folder / "optimizers.svg").write_bytes(grouped_bars(table, "Epochs", "Validation accuracy"))

    settings = {key: best[key] for key in (*keys, "epochs")}
    summary = {"network": search.network, "settings": settings, "accuracy": best["accuracy"]}
    (folder / "best.json").write_text(json.dumps(summary, indent=2) + "\n")
    print_table(["epochs", *table], grid)
    print(f"Best on validation: {settings}, accuracy {best['accuracy']}.")
    print(f"To train with these: cxr-ray adopt {name}")
