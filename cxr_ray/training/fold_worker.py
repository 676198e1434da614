"""What each of Ray Train's workers does."""

import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from torch.distributed import FileStore, PrefixStore, TCPStore  # type: ignore[attr-defined]

from cxr_ray.config.networks import Network
from cxr_ray.errors import CxrError
from cxr_ray.models.architectures import Classifier
from cxr_ray.runtime.board import Update
from cxr_ray.runtime.checkpoints import Place
from cxr_ray.runtime.resources import Plan
from cxr_ray.runtime.session import Session
from cxr_ray.training.fit import Fit, kept_epoch, save_state
from cxr_ray.training.hardware import claim_device
from cxr_ray.training.inputs import Inputs
from cxr_ray.training.rows import Rows
from cxr_ray.training.team import Team


@dataclass(frozen=True)
class Job:
    session: Session
    settings: Network
    model: Classifier
    inputs: Inputs
    folds: list[int]
    plan: Plan
    checkpoints: Place
    board: Any
    meeting_file: Path  # for teams on one machine

    def post(self, update: Update) -> bool:
        import ray

        return bool(ray.get(self.board.post.remote(update)))


class _Stopped(Exception):
    pass


def result_of(checkpoints: Place, fold: int) -> Place:
    return checkpoints / f"fold-{fold}-result.pt"


def work(job: Job) -> None:
    try:
        _train_folds(job)
    except (CxrError, OSError) as error:  # trying again would not help
        job.post(Update(job.folds[0], 0, error=error))
        raise


def _train_folds(job: Job) -> None:
    from ray.train import get_context
    from ray.train.collective import barrier

    job.session.admit_worker()
    context, plan = get_context(), job.plan
    number, rank = divmod(context.get_world_rank(), plan.team_size)
    device = claim_device(plan.gpus_each > 0, plan.cpus_each)
    store = PrefixStore(str(number), _meet(job)) if plan.team_size > 1 else None
    team = Team(device, store, rank, plan.team_size)
    rows = job.inputs.rows(device, plan.gpus_each)
    stopped = False
    for start in range(0, len(job.folds), plan.teams):
        wave = job.folds[start : start + plan.teams]
        on_one_machine = context.get_local_world_size() == plan.workers
        if len(wave) < plan.teams and on_one_machine and not plan.gpus_each:
            # The last folds take over the cores of workers that have nothing left to do.
            barrier()
            torch.set_num_threads(plan.cpus_each * plan.teams // len(wave))
        if number < len(wave) and not stopped:
            try:
                _train_fold(job, team, rows, wave[number])
            except _Stopped:
                stopped = True


def _meet(job: Job) -> Any:
    """Where a team's workers find each other. They listen only on their node's Ray address."""
    import ray
    from ray.train.collective import broadcast_from_rank_zero

    host = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == host for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    if not job.session.is_remote:
        return FileStore(str(job.meeting_file), -1)
    if ray.train.get_context().get_world_rank():
        return TCPStore(*broadcast_from_rank_zero(None))
    listener = socket.create_server((host, 0))
    port = listener.getsockname()[1]
    store = TCPStore(
        host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    broadcast_from_rank_zero((host, port))
    return store


def _train_fold(job: Job, team: Team, rows: Rows, fold: int) -> None:
    import ray

    checkpoint = job.checkpoints / f"fold-{fold}.pt"
    model = job.model.with_head(job.settings)
    fit = Fit(model, job.settings, rows, job.inputs.fold(fold), checkpoint, team)
    if fit.seen and team.leads:
        job.post(Update(fold, fit.done, f"fold {fold}: going on after {fit.seen:,} images"))
    next_post, asked_to_stop = 0.0, False
    marks: list[tuple[float, int]] = []  # the first step, which warms up, and the latest

    def on_step() -> None:
        nonlocal next_post, asked_to_stop
        marks[1:] = [(time.monotonic(), fit.seen)]
        if team.leads and time.monotonic() > next_post:
            asked_to_stop = job.post(Update(fold, fit.done))
            next_post = time.monotonic() + 1
        if team.agrees(asked_to_stop):
            fit.save()
            raise _Stopped

    history = list(fit.epochs(on_step))
    logits = fit.logits(job.inputs.scored(fold))
    if not team.leads:
        return
    result = {"weights": fit.model.trained.state_dict(), "history": history, "logits": logits}
    save_state(result, result_of(job.checkpoints, fold))
    checkpoint.remove()
    kept = kept_epoch(history, job.settings.patience)
    where = f" on {ray.util.get_node_ip_address()}" if job.session.is_remote else ""
    line = f"fold {fold}{where}: validation accuracy {kept['val_accuracy']:.3f}"
    line += f" at epoch {kept['epoch']} of {len(history)}"
    if len(marks) == 2:
        (start, before), (end, after) = marks
        line += f", {(after - before) / (end - start):.1f} images/s"
    job.post(Update(fold, 1, line))
