"""The train stage: Ray Train runs one network's folds, as many at once as resources allow."""

import hashlib
import shutil
import tempfile
import time
from concurrent.futures import Future, wait
from pathlib import Path
from threading import Thread
from typing import Any

import torch
from safetensors.torch import save

from cxr_ray import paths, tables
from cxr_ray.cluster.board import Board
from cxr_ray.cluster.checkpoints import Place, checkpoint_root
from cxr_ray.cluster.faults import WorkerFailed, cause_of, outlive_failures
from cxr_ray.cluster.resources import Shortfall, plan_for_free, plan_workers, working_nodes
from cxr_ray.cluster.session import Session, ray_session, silence_ray_loggers
from cxr_ray.cluster.workspace import beside_driver
from cxr_ray.config import Network, Params
from cxr_ray.csv_files import write_csv
from cxr_ray.link import code_digest
from cxr_ray.models import store
from cxr_ray.models.architectures import Classifier
from cxr_ray.models.fit import load_state
from cxr_ray.models.fold_worker import Job, result_of, work
from cxr_ray.models.hardware import WORKER_ENVIRONMENT
from cxr_ray.models.inputs import Inputs, blaming, load_inputs
from cxr_ray.outputs import scratch_folder, write_whole
from cxr_ray.progress import progress_bar

_SECONDS_BETWEEN_LOOKS = 5  # for nodes that have joined


def run_digest(stage: str, settings: Network, inputs: Inputs) -> str:
    """Names a run by all that decides its result, so that only an unchanged one resumes."""
    parts = (settings.model_dump_json(), inputs.digest, code_digest(stage), torch.__version__)
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


def run(params: Params, name: str) -> None:
    settings = (params.augment, params.networks[name])
    made_from = store.made_from(params, *settings, *map(code_digest, ("augment", "train")))
    if store.reuse(paths.NETWORKS / name, params, made_from):
        return
    with (
        blaming(name),
        scratch_folder(paths.STREAMED / "train" / name) as scratch,
        ray_session(params.cluster) as session,
    ):
        model = Classifier(params.networks[name], len(params.classes))
        home = checkpoint_root(params.cluster.checkpoints, session.workspace) / "train" / name

        def attempt() -> tuple[tables.Columns, Place]:
            inputs = load_inputs(session, params, model, scratch, held_out=True)
            digest = run_digest("train", params.networks[name], inputs)
            home.keep_only([digest])
            folds = range(params.split.folds)
            while left := [k for k in folds if not result_of(home / digest, k).exists()]:
                _train_folds(session, params, name, model, inputs, left, home / digest)
            return inputs.split, home / digest

        _store(params, name, made_from, model, *outlive_failures(attempt))
        home.remove()


def _train_folds(
    session: Session,
    params: Params,
    name: str,
    model: Classifier,
    inputs: Inputs,
    folds: list[int],
    checkpoints: Place,
) -> None:
    """Returns when the folds are done, or have stopped to spread over new nodes."""
    settings = params.networks[name]
    plan = plan_for_free(session.settings, len(folds), session.is_remote)
    print(
        f"{name}: {sum(weight.numel() for weight in model.parameters()):,} parameters at "
        f"{settings.input_size} px; {len(folds)} folds, {plan.teams} at a time on "
        f"{plan.workers} {'GPU' if plan.gpus_each else 'CPU'} workers.",
        flush=True,
    )
    with beside_driver(Board) as board, tempfile.TemporaryDirectory(prefix="cxr-ray-") as folder:
        meeting = Path(folder, "teams")
        job = Job(session, settings, model, inputs, folds, plan, checkpoints, board, meeting)
        outcome = _start(_trainer(job, folder))
        try:
            _follow(job, name, outcome)
        finally:
            # Shutting Ray down under a running fit() would end this process and orphan workers.
            board.stop.remote()
            wait([outcome], timeout=30)
    if error := outcome.exception():
        raise WorkerFailed(f"a training worker failed: {cause_of(error)}") from error


def _trainer(job: Job, folder: str) -> Any:
    from ray import train
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    silence_ray_loggers()

    # Not TorchTrainer, which joins all workers in one group and listens on every interface.
    class Trainer(DataParallelTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            # Each starts a process that has nothing to do here, and the second outlives the job.
            idle = ("DatasetsCallback", "PlacementGroupCleanerCallback")
            return [c for c in super()._create_default_callbacks() if type(c).__name__ not in idle]

    plan = job.plan
    gpus = {"GPU": plan.gpus_each} if plan.gpus_each else {}
    return Trainer(
        lambda: work(job),
        scaling_config=train.ScalingConfig(
            num_workers=plan.workers,
            use_gpu=bool(gpus),
            resources_per_worker={"CPU": plan.cpus_each, **gpus},
        ),
        run_config=train.RunConfig(
            storage_path=folder,
            # Ray would ask for the same workers again, for ever. The next try plans anew.
            failure_config=train.FailureConfig(
                max_failures=0, controller_failure_limit=0, max_preemption_failures=0
            ),
            worker_runtime_env={"env_vars": WORKER_ENVIRONMENT},
        ),
    )


def _start(trainer: Any) -> Future[Any]:
    outcome: Future[Any] = Future()

    def fit() -> None:
        try:
            outcome.set_result(trainer.fit())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=fit, daemon=True).start()
    return outcome


def _follow(job: Job, name: str, outcome: Future[Any]) -> None:
    import ray

    images = {
        fold: job.inputs.fold(fold).images_seen(job.settings, job.settings.epochs)
        for fold in job.folds
    }
    done: dict[int, int] = {}
    next_look = 0.0
    with progress_bar(f"train {name}", sum(images.values()), "img", unit_scale=True) as bar:
        over = False
        while not over:
            over = bool(wait([outcome], timeout=0.2).done)
            bar.update(0)  # its clock runs while the workers are silent
            for fold, share, line, error in ray.get(job.board.collect.remote()):
                if error:
                    raise error
                resumed = line and fold not in done  # a fresh fold's first report has no line
                if share == 1 and line and not resumed and job.settings.patience:
                    # It may have stopped early, and epochs that never ran are no work.
                    result = load_state(result_of(job.checkpoints, fold), torch.device("cpu"))
                    epochs = len(result["history"])
                    images[fold] = job.inputs.fold(fold).images_seen(job.settings, epochs)
                    bar.total = sum(images.values())
                done[fold] = round(share * images[fold])
                (bar.skip if resumed else bar.update)(sum(done.values()) - bar.n)
                if line:
                    bar.say(line)
            # Once all workers run, and folds still wait, room that is free is new room.
            if job.plan.teams <= len(done) < len(job.folds) and time.monotonic() > next_look:
                next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
                if job.session.is_remote and _has_room_for_more(job):
                    bar.say("The cluster has grown: spreading the folds over it.")
                    job.board.stop.remote()
                    next_look = float("inf")


def _has_room_for_more(job: Job) -> bool:
    settings, plan = job.session.settings, job.plan
    if settings.cpus and plan.workers + plan.team_size > settings.cpus:
        return False
    try:
        plan_workers(settings, working_nodes(free=True), 1, plan.gpus_each > 0)
    except Shortfall:
        return False
    return True


def _store(
    params: Params,
    name: str,
    made_from: str,
    model: Classifier,
    split: tables.Columns,
    checkpoints: Place,
) -> None:
    folder = paths.NETWORKS / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)

    def save_part(weights: dict[str, torch.Tensor], part: str) -> None:
        plain = {key: value.contiguous() for key, value in weights.items()}
        write_whole(folder / f"{part}.safetensors", save(plain))

    logits, history = [], []
    for fold in range(params.split.folds):
        result = load_state(result_of(checkpoints, fold), torch.device("cpu"))
        save_part(result["weights"], f"fold-{fold}")
        logits.append(result["logits"].numpy())
        history += [{"fold": fold, **epoch} for epoch in result["history"]]
    if frozen := model.frozen.state_dict():
        save_part(frozen, "frozen")
    rounded = [[round(value, 6) for value in epoch.values()] for epoch in history]
    write_csv(folder / "history.csv", list(history[0]), rounded)
    calibration, probabilities = store.calibrate(params, split, logits)
    card = {"architecture": store.architecture(params, name), "made_from": made_from}
    store.write_model(folder, params, split, probabilities, kind="network", **card, **calibration)
