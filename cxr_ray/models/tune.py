"""The tune stage: Ray Tune runs train's own loop on other settings, scored on validation folds."""

import json
import tempfile
import time
import zlib
from collections import Counter
from typing import Any

import numpy as np

from cxr_ray import paths
from cxr_ray.cluster.checkpoints import Place, checkpoint_root
from cxr_ray.cluster.faults import WorkerFailed, cause_of, outlive_failures
from cxr_ray.cluster.resources import plan_for_free, wait_for_node
from cxr_ray.cluster.session import Session, ray_session, silence_ray_loggers
from cxr_ray.cluster.tasks import print_shares
from cxr_ray.config import Params, Search
from cxr_ray.errors import CxrError
from cxr_ray.models.architectures import Classifier
from cxr_ray.models.fit import Diverged, Epoch, Fit, kept_epoch
from cxr_ray.models.hardware import claim_device
from cxr_ray.models.inputs import Inputs, blaming, load_inputs
from cxr_ray.models.rows import Rows
from cxr_ray.models.search_results import DIVERGED, SCORES, write_results
from cxr_ray.models.search_space import Trial, plan_trials
from cxr_ray.models.train import run_digest
from cxr_ray.outputs import scratch_folder
from cxr_ray.progress import progress_bar

_RECORD = "record.json"


def run(params: Params, name: str) -> None:
    search = params.tune[name]
    base = params.networks[search.network]
    trials = plan_trials(name, search, base)
    folds = range(search.folds or params.split.folds)
    # A pruned trial's record holds only among the trials that it was pruned against.
    scope = zlib.crc32(search.model_dump_json().encode()) if search.strategy == "random" else 0
    with (
        blaming(search.network),
        scratch_folder(paths.STREAMED / "tune" / name) as scratch,
        ray_session(params.cluster) as session,
    ):
        model = Classifier(base, len(params.classes))
        home = checkpoint_root(params.cluster.checkpoints, session.workspace) / "tune" / name

        def attempt() -> list[list[Epoch]]:
            inputs = load_inputs(session, params, model, scratch, held_out=False)
            names = [
                f"{run_digest('tune', t.settings, inputs)}-{len(folds)}-{scope}" for t in trials
            ]
            home.keep_only(names)
            runs = [(trial, home / own) for trial, own in zip(trials, names, strict=True)]
            # Finished trials keep their records, so adopting the winner does not repeat the search.
            todo = [(trial, folder) for trial, folder in runs if not _record(folder)["done"]]
            print(f"{name}: {len(trials)} trials, {len(trials) - len(todo)} of them already done.")
            if todo:
                _run_trials(session, search, name, inputs, model, todo, folds)
            return [_record(folder)["epochs"] for _, folder in runs]

        records = outlive_failures(attempt)
    write_results(name, search, trials, records)


def _record(folder: Place) -> dict[str, Any]:
    file = folder / _RECORD
    return json.loads(file.read_bytes()) if file.exists() else {"done": False, "epochs": []}


def _write_record(folder: Place, epochs: list[Epoch], done: bool) -> None:
    (folder / _RECORD).write_bytes(json.dumps({"done": done, "epochs": epochs}).encode())


def _run_trials(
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
            _write_record(folder, _record(folder)["epochs"], done=True)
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
    if not all(_record(folder)["done"] for _, folder in todo):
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
