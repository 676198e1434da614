"""Runs a network's folds on Ray Train, as many at once as resources allow."""

import tempfile
import time
from concurrent.futures import Future, wait
from pathlib import Path
from threading import Thread
from typing import Any

import torch

from cxr_ray.config.schema import Params
from cxr_ray.models.architectures import Classifier
from cxr_ray.runtime.board import Board
from cxr_ray.runtime.checkpoints import Place
from cxr_ray.runtime.faults import WorkerFailed, cause_of
from cxr_ray.runtime.progress import progress_bar
from cxr_ray.runtime.resources import Shortfall, plan_for_free, plan_workers, working_nodes
from cxr_ray.runtime.session import Session, silence_ray_loggers
from cxr_ray.runtime.workspace import beside_driver
from cxr_ray.training.fit import load_state
from cxr_ray.training.fold_worker import Job, result_of, work
from cxr_ray.training.hardware import WORKER_ENVIRONMENT
from cxr_ray.training.inputs import Inputs

_SECONDS_BETWEEN_LOOKS = 5  # for nodes that have joined


def train_folds(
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
