"""The train stage: Ray Train runs one network's folds, as many at once as resources allow."""

import hashlib
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any

import torch
from safetensors.torch import save_file

from cxr_ray import paths, tables
from cxr_ray.cluster import ray_session, silence_ray_loggers, usable_cpus, usable_gpus
from cxr_ray.config import Network, Params
from cxr_ray.csv_files import write_csv
from cxr_ray.errors import CxrError
from cxr_ray.link import code_digest
from cxr_ray.models import store
from cxr_ray.models.architectures import Classifier
from cxr_ray.models.fit import Fit, Rows, kept_epoch, save_whole
from cxr_ray.models.hardware import ALLOCATOR_ENVIRONMENT, claim_device
from cxr_ray.models.inputs import Inputs, blaming, load_inputs
from cxr_ray.progress import progress_bar


@dataclass(frozen=True)
class Plan:
    workers: int
    cpus_each: int
    use_gpu: bool


def plan_workers(folds: int, cpus: int, gpus: int) -> Plan:
    workers = min(folds, gpus or cpus, cpus)
    return Plan(workers, 1 if gpus else cpus // workers, gpus > 0)


@dataclass(frozen=True)
class _Job:
    settings: Network
    model: Classifier
    inputs: Inputs
    folds: list[int]
    plan: Plan
    scratch: Path
    updates: Any  # a queue of (fold, share done, line to print)

    @property
    def stop(self) -> Path:
        """Workers end at their next step once this file exists."""
        return self.scratch / "stop"


class _Stopped(Exception):
    pass


def run_digest(stage: str, settings: Network, inputs: Inputs) -> str:
    """Names a run by all that decides its result, so that only an unchanged one resumes."""
    parts = (settings.model_dump_json(), inputs.digest, code_digest(stage), torch.__version__)
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


def run(params: Params, name: str) -> None:
    settings = params.networks[name]
    with blaming(name):
        model = Classifier(settings, len(params.classes))
    home = (paths.CHECKPOINTS / "train" / name).resolve()
    with ray_session(params.cluster):
        inputs = load_inputs(params, settings, model, held_out=True)
        scratch = home / run_digest("train", settings, inputs)
        for stale in set(home.glob("*")) - {scratch}:
            shutil.rmtree(stale)
        if scratch.exists():
            print(f"{name}: resuming an interrupted run.")
        with blaming(name):
            _train_folds(params, name, model, inputs, scratch)
    _store(params, name, model, inputs.split, scratch)
    shutil.rmtree(home)


def _result_path(scratch: Path, fold: int) -> Path:
    return scratch / f"fold-{fold}-result.pt"


def _train_folds(
    params: Params, name: str, model: Classifier, inputs: Inputs, scratch: Path
) -> None:
    from ray import train
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
    from ray.util.queue import Queue

    silence_ray_loggers()
    settings = params.networks[name]
    folds = [fold for fold in range(params.split.folds) if not _result_path(scratch, fold).exists()]
    if not folds:
        return
    plan = plan_workers(len(folds), usable_cpus(params.cluster), usable_gpus(params.cluster))
    print(
        f"{name}: {sum(weight.numel() for weight in model.parameters()):,} parameters at "
        f"{settings.input_size} px; {len(folds)} folds, {plan.workers} at a time on "
        f"{'GPUs' if plan.use_gpu else 'CPUs'}.",
        flush=True,
    )
    job = _Job(settings, model, inputs, folds, plan, scratch, Queue(actor_options={"num_cpus": 0}))
    # Folds share no gradients. TorchTrainer would open a process group on every interface.
    trainer = DataParallelTrainer(
        lambda: _work(job),
        scaling_config=train.ScalingConfig(
            num_workers=plan.workers,
            use_gpu=plan.use_gpu,
            resources_per_worker={"CPU": plan.cpus_each},
        ),
        run_config=train.RunConfig(
            name=f"ray-{time.time_ns()}",
            storage_path=str(scratch),
            failure_config=train.FailureConfig(max_failures=3),
            worker_runtime_env={"env_vars": ALLOCATOR_ENVIRONMENT},
        ),
    )
    outcome: Future[Any] = Future()

    def fit() -> None:
        try:
            outcome.set_result(trainer.fit())
        except Exception as error:
            outcome.set_exception(error)

    scratch.mkdir(parents=True, exist_ok=True)
    job.stop.unlink(missing_ok=True)
    thread = Thread(target=fit, daemon=True)
    thread.start()
    try:
        _show_progress(job, name, outcome)
    finally:
        # Shutting Ray down under a running fit() would end this process and orphan the workers.
        job.stop.touch()
        thread.join(timeout=60)
    outcome.result()


def _show_progress(job: _Job, name: str, outcome: Future[Any]) -> None:
    images = {
        fold: job.inputs.fold(fold).images_seen(job.settings, job.settings.epochs)
        for fold in job.folds
    }
    done = dict.fromkeys(job.folds, 0)

    def updates() -> Iterator[Any]:
        while not (outcome.done() and job.updates.empty()):
            time.sleep(0.25)
            yield from job.updates.get_nowait_batch(job.updates.size())

    with progress_bar(f"train {name}", sum(images.values()), "img", unit_scale=True) as bar:
        for fold, share, line in updates():
            if isinstance(line, Exception):
                raise line
            done[fold] = round(share * images[fold])
            bar.update(sum(done.values()) - bar.n)
            if line:
                bar.write(line)


def _work(job: _Job) -> None:
    from ray.train import get_context
    from ray.train.collective import barrier

    context, plan = get_context(), job.plan
    rank = context.get_world_rank()
    rows = job.inputs.rows(claim_device(plan.use_gpu, plan.cpus_each))
    for start in range(0, len(job.folds), plan.workers):
        wave = job.folds[start : start + plan.workers]
        on_one_machine = context.get_local_world_size() == plan.workers
        if len(wave) < plan.workers and on_one_machine and not plan.use_gpu:
            # The last folds take over the cores of workers that have nothing left to do.
            barrier()
            torch.set_num_threads(plan.cpus_each * plan.workers // len(wave))
        if rank >= len(wave) or _result_path(job.scratch, wave[rank]).exists() or job.stop.exists():
            continue
        try:
            _train_fold(job, rows, wave[rank])
        except _Stopped:
            continue
        except (CxrError, OSError) as error:  # trying again would not help
            job.updates.put((wave[rank], 0, error))


def _train_fold(job: _Job, rows: Rows, fold: int) -> None:
    checkpoint = job.scratch / f"fold-{fold}.pt"
    model = job.model.with_head(job.settings)
    fit = Fit(model, job.settings, rows, job.inputs.fold(fold), checkpoint)
    if fit.seen:
        job.updates.put((fold, fit.done, f"fold {fold}: going on after {fit.seen:,} images"))
    last_update = 0.0

    def on_step() -> None:
        nonlocal last_update
        if time.monotonic() > last_update + 1:
            if job.stop.exists():
                raise _Stopped
            job.updates.put((fold, fit.done, ""))
            last_update = time.monotonic()

    history = list(fit.epochs(on_step))
    result = {
        "weights": fit.model.trained.state_dict(),
        "history": history,
        "logits": fit.logits(job.inputs.scored(fold)),
    }
    save_whole(result, _result_path(job.scratch, fold))
    checkpoint.unlink(missing_ok=True)
    kept = kept_epoch(history, job.settings.patience)
    line = f"fold {fold}: validation accuracy {kept['val_accuracy']:.3f}"
    job.updates.put((fold, 1, f"{line} at epoch {kept['epoch']} of {len(history)}"))


def _store(
    params: Params, name: str, model: Classifier, split: tables.Columns, scratch: Path
) -> None:
    folder = paths.NETWORKS / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)

    def save(weights: dict[str, torch.Tensor], part: str) -> None:
        plain = {key: value.contiguous() for key, value in weights.items()}
        save_file(plain, folder / f"{part}.safetensors")

    logits, history = [], []
    for fold in range(params.split.folds):
        result = torch.load(_result_path(scratch, fold), "cpu", weights_only=True)
        save(result["weights"], f"fold-{fold}")
        logits.append(result["logits"].numpy())
        history += [{"fold": fold, **epoch} for epoch in result["history"]]
    if frozen := model.frozen.state_dict():
        save(frozen, "frozen")
    rounded = [[round(value, 6) for value in epoch.values()] for epoch in history]
    write_csv(folder / "history.csv", list(history[0]), rounded)
    temperature, probabilities = store.calibrate(params, split, logits)
    # The path of a local weights file means nothing where the folder is copied to.
    architecture = params.networks[name].model_dump() | {"weights": None}
    card = {"kind": "network", "architecture": architecture, "temperature": temperature}
    store.write_model(folder, params, split, probabilities, **card)
