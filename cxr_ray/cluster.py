"""Connects to Ray, or starts one that stays on loopback, and maps work over it."""

import logging
import os
import pickle
import secrets
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from cxr_ray.config import Cluster
from cxr_ray.errors import CxrError
from cxr_ray.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

_EVERYWHERE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",
    "RAY_AIR_NEW_OUTPUT": "0",  # the only way to silence Tune
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}
_LOCAL = {
    # Without this Ray opens a socket toward a public address to learn its own, then listens on it.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_AUTH_MODE": "token",
}


@contextmanager
def ray_session(settings: Cluster) -> Iterator[None]:
    """Joins the cluster at RAY_ADDRESS, or starts a private one. Call before importing ray."""
    address = os.environ.get("RAY_ADDRESS", "")
    local = address in ("", "local")
    os.environ.update(_EVERYWHERE)
    if local:
        os.environ.update(_LOCAL)
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray

    if ray.is_initialized():
        yield
        return
    warnings.filterwarnings("ignore", module=r"ray(\..*)?")
    quiet: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    with tempfile.TemporaryDirectory(prefix="cxr-ray-") as home:
        try:
            if local:
                with _private_home(Path(home)):
                    ray.init("local", num_cpus=settings.cpus, include_dashboard=False, **quiet)
            else:
                package = str(Path(__file__).parent)
                environment = {"py_modules": [package], "env_vars": _EVERYWHERE}
                ray.init(address, runtime_env=environment, **quiet)
            yield
        finally:
            ray.shutdown()


@contextmanager
def _private_home(home: Path) -> Iterator[None]:
    """Ray asks cloud metadata addresses who hosts it, unless it finds this file in its home."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    own_home = str(Path.home())
    os.environ["HOME"] = str(home)
    try:
        yield
    finally:
        os.environ["HOME"] = own_home


def usable_cpus(settings: Cluster) -> int:
    import ray

    total = int(ray.cluster_resources().get("CPU", 0))
    if not total:
        raise CxrError("the Ray cluster has no CPUs to run on: add a worker node")
    return min(total, settings.cpus or total)


def usable_gpus(settings: Cluster) -> int:
    import ray

    return int(ray.cluster_resources().get("GPU", 0)) if settings.use_gpus else 0


def silence_ray_loggers() -> None:
    """Each Ray library sets up its own console logging when it is imported."""
    for name in ("ray.data", "ray.train", "ray.tune"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


def map_shards(
    work: Callable[[Item], Result], items: Sequence[Item], title: str, settings: Cluster
) -> list[Result]:
    """Runs one Ray Data task for each item and returns the results in the items' order."""
    import ray.data

    silence_ray_loggers()
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False

    def task(row: dict[str, Any]) -> dict[str, Any]:
        outcome: object
        try:
            outcome = work(pickle.loads(row["item"]))
        except (CxrError, OSError) as error:  # shown as itself, not inside Ray's traceback
            outcome = error
        return {"index": row["index"], "outcome": pickle.dumps(outcome)}

    rows = [{"index": index, "item": pickle.dumps(item)} for index, item in enumerate(items)]
    pool = ray.data.TaskPoolStrategy(size=usable_cpus(settings) if settings.cpus else None)
    outcomes = ray.data.from_items(rows, override_num_blocks=len(rows)).map(task, compute=pool)
    results: dict[int, Result] = {}
    with progress_bar(title, len(items), "task") as bar:
        for row in outcomes.iter_rows():
            result = results[row["index"]] = pickle.loads(row["outcome"])
            if isinstance(result, Exception):
                raise result
            bar.update()
    return [results[index] for index in range(len(items))]


def run_tasks(
    task: Any, arguments: Sequence[tuple[Any, ...]], title: str, settings: Cluster
) -> Iterator[tuple[int, Any]]:
    """For work on objects already in Ray's store. Yields each call's index and its references."""
    import ray

    waiting = list(enumerate(arguments))[::-1]
    running: dict[Any, tuple[int, Any]] = {}
    with progress_bar(title, len(waiting), "task", delay=8) as bar:
        while waiting or running:
            while waiting and len(running) < usable_cpus(settings):
                index, own = waiting.pop()
                references = task.remote(*own)
                running[references[-1]] = index, references
            (finished,), _ = ray.wait(list(running), fetch_local=False)
            yield running.pop(finished)
            bar.update()
