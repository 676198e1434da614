"""Joins the cluster at RAY_ADDRESS, or starts a Ray that stays on loopback."""

import logging
import os
import secrets
import socket
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from cxr_ray.config.cluster import Cluster
from cxr_ray.errors import CxrError
from cxr_ray.paths import PACKAGE
from cxr_ray.runtime.checks import check_cluster, check_versions, library_versions
from cxr_ray.runtime.faults import plain_ray_errors
from cxr_ray.runtime.private import private_ray
from cxr_ray.runtime.workspace import Workspace, shared_workspace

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
_QUIET = {"logging_level": logging.CRITICAL, "log_to_driver": False}


@dataclass(frozen=True)
class Session:
    """What a task needs to know of the driver. It travels with the task."""

    settings: Cluster
    workspace: Workspace
    versions: dict[str, str]  # the driver's; empty on one machine

    @property
    def is_remote(self) -> bool:
        return bool(self.versions)

    def admit_worker(self) -> None:
        """Call on a worker before its work: its node may have joined after the checks."""
        check_versions(self.versions)


@contextmanager
def ray_session(settings: Cluster, check: bool = True) -> Iterator[Session]:
    """Call before importing ray, which reads its settings from the environment only once."""
    address = os.environ.get("RAY_ADDRESS", "")
    local = address in ("", "local")
    os.environ.update(_EVERYWHERE)
    os.environ["RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S"] = str(settings.wait_seconds)
    if local:
        os.environ.update(_LOCAL)
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    else:
        os.environ.setdefault("RAY_gcs_server_request_timeout_seconds", "10")
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            warnings.filterwarnings("ignore", module=r"ray(\..*)?")
            warnings.filterwarnings("ignore", "`ray_remote_args`")  # the only way to limit retries
            stack.enter_context(private_ray(settings, _QUIET) if local else _joined_ray(address))
        stack.enter_context(plain_ray_errors())
        if local:
            session = Session(settings, Workspace(), {})
        else:
            workspace = stack.enter_context(shared_workspace())
            session = Session(settings, workspace, library_versions())
        if check:
            check_cluster(session)
        yield session


@contextmanager
def _joined_ray(address: str) -> Iterator[None]:
    import ray

    try:
        _knock(address)
        ray.init(
            address, runtime_env={"py_modules": [str(PACKAGE)], "env_vars": _EVERYWHERE}, **_QUIET
        )
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise CxrError(
            f"cannot join the Ray cluster at RAY_ADDRESS={address}: {' '.join(str(error).split())}"
            "\nRun this on one of its nodes, with its token. Unset RAY_ADDRESS to work locally."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would try a wrong address for minutes."""
    if address == "auto":
        return
    head = urlsplit(f"//{address}")
    if "://" in address or not head.port:
        raise ValueError("it takes the head's HOST:PORT, or auto")
    socket.create_connection((head.hostname, head.port), timeout=5).close()


def silence_ray_loggers() -> None:
    """Each Ray library sets up its own console logging when it is imported."""
    for name in ("ray.data", "ray.train", "ray.tune"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
