"""What is asked of a cluster before any work: versions, resources and storage."""

import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING, NamedTuple

from cxr_ray.errors import CxrError
from cxr_ray.runtime.checkpoints import Place, checkpoint_root
from cxr_ray.runtime.faults import cause_of
from cxr_ray.runtime.resources import Node, Plan, plan_workers, wants_gpus, working_nodes

if TYPE_CHECKING:
    from cxr_ray.runtime.session import Session

# These decide the bytes that a worker writes. Ray compares its own version and Python's.
_LIBRARIES = (
    "albumentations", "imagecodecs", "numba", "numpy", "opencv-python-headless", "pillow",
    "pyarrow", "pydicom", "scikit-learn", "scipy", "skops", "timm", "torch",
)  # fmt: skip
_ANSWER_SECONDS = 60


class Finding(NamedTuple):
    node: Node
    problems: list[str]
    sees_project: bool = False
    free_disk: int = 0  # in its temporary folder


@cache
def library_versions() -> dict[str, str]:
    def version(name: str) -> str:
        try:
            return metadata.version(name).partition("+")[0]  # +cpu and +cu130 may mix
        except metadata.PackageNotFoundError:
            return "missing"

    return {name: version(name) for name in _LIBRARIES}


def check_versions(drivers: dict[str, str]) -> None:
    own = library_versions() if drivers else {}
    if differing := [name for name in drivers if own[name] != drivers[name]]:
        import ray

        listed = ", ".join(f"{name} {own[name]} (driver: {drivers[name]})" for name in differing)
        raise CxrError(f"node {ray.util.get_node_ip_address()} has {listed}")


def check_resources(session: "Session", folds: int = 1) -> Plan:
    nodes = working_nodes()
    return plan_workers(session.settings, nodes, folds, wants_gpus(session.settings, nodes))


def check_cluster(session: "Session") -> None:
    check_resources(session)
    if session.is_remote or session.settings.checkpoints:
        problems = [problem for finding in inspect_nodes(session) for problem in finding.problems]
        if problems:
            raise CxrError("the cluster is not ready:\n  " + "\n  ".join(problems))


def inspect_nodes(session: "Session", try_cuda: bool = False) -> list[Finding]:
    import ray

    relay = session.workspace.relay
    if session.workspace.witness and not ray.get(
        relay.call.remote(session.workspace.is_visible, (), {})
    ):
        raise CxrError("Ray on this machine cannot write to the project: start it as this user")
    url = session.settings.checkpoints
    probe = checkpoint_root(url, session.workspace) if url else None
    nodes = working_nodes()
    task = ray.remote(num_cpus=0, max_retries=0)(_inspect)
    answers = [
        task.options(label_selector={"ray.io/node-id": node.id}).remote(
            session, node, probe, try_cuda
        )
        for node in nodes
    ]
    ray.wait(answers, num_returns=len(answers), timeout=_ANSWER_SECONDS)
    alive = {node.id for node in working_nodes()}
    findings = []
    for node, answer in zip(nodes, answers, strict=True):
        try:
            findings.append(ray.get(answer, timeout=0))
        except ray.exceptions.RayError as error:
            ray.cancel(answer)
            if node.id in alive:
                problem = f"node {node.address} cannot run a task: {cause_of(error)}"
                findings.append(Finding(node, [problem]))
    return findings


def _inspect(session: "Session", node: Node, probe: Place | None, try_cuda: bool) -> Finding:
    problems = []
    try:
        session.admit_worker()
    except CxrError as error:
        problems.append(str(error))
    try:
        if probe:
            (probe / node.id).write_bytes(b"probe")
            (probe / node.id).remove()
    except CxrError as error:
        problems.append(f"on node {node.address}, {error}")
    if try_cuda and node.gpus and not _has_cuda():
        problems.append(f"node {node.address} offers GPUs, but its torch finds none")
    free = shutil.disk_usage(tempfile.gettempdir()).free
    return Finding(node, problems, session.workspace.is_visible(), free)


def _has_cuda() -> bool:
    """In a new process, as Ray may hide the GPUs from a task that has reserved none."""
    script = (
        "import os; os.environ.pop('CUDA_VISIBLE_DEVICES', None); "
        "import torch; raise SystemExit(not torch.cuda.is_available())"
    )
    return not subprocess.run([sys.executable, "-c", script], capture_output=True).returncode
