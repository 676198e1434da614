"""Runs a search's trials on Ray Tune, each with train's own loop."""

import json
import tempfile
import time
from collections import Counter
from typing import Any

import numpy as np

from cxr_ray.config.tune import Search
from cxr_ray.errors import CxrError
from cxr_ray.models.architectures import Classifier
from cxr_ray.runtime.checkpoints import Place
from cxr_ray.runtime.faults import WorkerFailed, cause_of
from cxr_ray.runtime.progress import progress_bar
from cxr_ray.runtime.resources import plan_for_free, wait_for_node
from cxr_ray.runtime.session import Session, silence_ray_loggers
from cxr_ray.runtime.tasks import print_shares
from cxr_ray.training.fit import Diverged, Epoch, Fit, kept_epoch
from cxr_ray.training.hardware import claim_device
from cxr_ray.training.inputs import Inputs
from cxr_ray.training.rows import Rows
from cxr_ray.training.search_space import DIVERGED, SCORES, Trial

_RECORD = "record.json"


def read_record(folder: Place) -> dict[str, Any]:
    file = folder / _RECORD
    return json.loads(file.read_bytes()) if file.exists() else {"done": False, "epochs": []}


def _write_record(folder: Place, epochs: list[Epoch], done: bool) -> None:
    (folder / _RECORD).write_bytes(json.dumps({"done": done, "epochs": epochs}).encode())


def run_trials(
    session: Session,
    search: Search,
    name: str,
    inputs: Inputs,
    model: Classifier,
    todo: list[tuple[Trial, Place]],
    folds: range,
) -> None:
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler

    silence_ray_loggers()
    # Trials already fill a cluster, so each has one worker.
    cluster = session.settings.model_copy(update={"workers_per_fold": 1})
    plan = plan_for_free(cluster, len(todo), session.is_remote)
    lengths = [trial.settings.epochs for trial, _ in todo]
    reached = [0] * len(todo)

    class Follow(tune.Callback):
        def setup(self, **_: Any) -> None:
            self.bar = progress_bar(f"tune {name}", sum(lengths), "epoch")
            self.next_look = 0.0

        def on_step_end(self, **_: Any) -> None:
            if time.monotonic() > self.next_look:
                wait_for_node(cluster, plan.cpus_each, plan.gpus_each)
                self.next_look = time.monotonic() + 1

        def __getstate__(self) -> dict[str, Any]:  # Tune pickles its callbacks
            return {}

        def on_experiment_end(self, **_: Any) -> None:
            self.bar.close()

        def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
            reached[trial.config["index"]] = result["epoch"]
            self.bar.update(min(1, sum(reached) - self.bar.n))
            self.bar.skip(sum(reached) - self.bar.n)

        def on_trial_complete(self, trial: Any, **_: Any) -> None:
            index = trial.config["index"]
            folder = todo[index][1]
            _write_record(folder, read_record(folder)["epochs"], done=True)
            (folder / "folds").remove()
            reached[index] = lengths[index]  # pruned epochs are no work
            self.bar.skip(sum(reached) - self.bar.n)

    def trainable(config: dict[str, int], shared: tuple[Any, ...]) -> None:
        session, todo, inputs, model = shared
        session.admit_worker()
        rows = inputs.rows(claim_device(plan.gpus_each > 0, plan.cpus_each), plan.gpus_each)
        trial, folder = todo[config["index"]]
        _run_trial(trial, folder, inputs, rows, model, folds)

    scheduler = None
    if search.strategy == "random":
        first = min(trial.read_at[0] for trial, _ in todo)
        grace = max(1, min(first, max(lengths) // 4))
        scheduler = ASHAScheduler("epoch", "auc", "max", max(lengths), grace, reduction_factor=2)
    resources = {"cpu": plan.cpus_each, "gpu": plan.gpus_each}
    with tempfile.TemporaryDirectory(prefix="cxr-ray-") as storage:
        outcome = tune.Tuner(
            tune.with_resources(
                tune.with_parameters(trainable, shared=(session, todo, inputs, model)), resources
            ),
            param_space={"index": tune.grid_search(list(range(len(todo))))},
            tune_config=tune.TuneConfig(
                scheduler=scheduler,
                max_concurrent_trials=cluster.cpus and cluster.cpus // plan.cpus_each,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=storage,
                callbacks=[Follow()],
                failure_config=tune.FailureConfig(max_failures=2),
                verbose=0,
            ),
        ).fit()
    nodes = Counter(result.metrics["node_ip"] for result in outcome if not result.error)
    print_shares(session, f"tune {name}", nodes)
    if outcome.errors:
        error = outcome.errors[0]
        if isinstance(cause := getattr(error, "cause", None), CxrError | OSError):
            raise cause
        raise WorkerFailed(f"a trial failed: {cause_of(error)}") from error
    if not all(read_record(folder)["done"] for _, folder in todo):
        raise KeyboardInterrupt  # Tune swallows Ctrl-C and returns what it has


def _run_trial(
    trial: Trial, folder: Place, inputs: Inputs, rows: Rows, template: Classifier, folds: range
) -> None:
    """The folds advance together, so that a trial can be judged, and pruned, at every epoch."""
    from ray import tune

    settings = trial.settings
    runs = [
        Fit(
            template.with_head(settings),
            settings,
            rows,
            inputs.fold(fold),
            folder / "folds" / f"fold-{fold}.pt",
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
            _write_record(folder, [*epochs, DIVERGED], done=False)
            # Tune's scheduler needs a score from every trial.
            tune.report({"epoch": settings.epochs, "auc": 0.0})
            return
        # What train would keep if this were its last epoch.
        kept = [kept_epoch(history, settings.patience) for history in histories]
        means = {key: float(np.mean([e[f"val_{key}"] for e in kept])) for key in SCORES}
        epochs.append({"epoch": epoch, **means})
        _write_record(folder, epochs, done=False)
        tune.report(epochs[-1])
