"""What the cluster has, and how training is laid out on it."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from cxr_ray.config.cluster import Cluster
from cxr_ray.errors import CxrError

Result = TypeVar("Result")


class Shortfall(CxrError):
    """The cluster lacks something that the work needs."""


class Node(NamedTuple):
    cpus: float
    gpus: float = 0
    object_store: float = 0  # bytes
    id: str = ""
    address: str = ""


class Plan(NamedTuple):
    teams: int  # folds or trials at a time
    team_size: int
    cpus_each: int
    gpus_each: float

    @property
    def workers(self) -> int:
        return self.teams * self.team_size


def working_nodes(free: bool = False) -> list[Node]:
    """The live nodes that offer CPUs, with all that they have or with what is free."""
    import ray
    from ray._private.state import available_resources_per_node

    available = available_resources_per_node() if free else {}
    nodes = []
    for node in ray.nodes():
        if node["Alive"] and node["Resources"].get("CPU"):
            own = available.get(node["NodeID"], {}) if free else node["Resources"]
            cpus, gpus, store = (own.get(key, 0) for key in ("CPU", "GPU", "object_store_memory"))
            nodes.append(Node(cpus, gpus, store, node["NodeID"], node["NodeManagerAddress"]))
    return sorted(nodes, key=lambda node: node.address)


def usable_cpus(settings: Cluster, nodes: Sequence[Node]) -> int:
    total = sum(int(node.cpus) for node in nodes)
    if not total:
        raise Shortfall("the Ray cluster has no CPU to run on: add a worker node")
    return min(total, settings.cpus or total)


def wants_gpus(settings: Cluster, nodes: Sequence[Node]) -> bool:
    return settings.device == "gpu" or (settings.device == "auto" and any(n.gpus for n in nodes))


def plan_workers(settings: Cluster, nodes: Sequence[Node], jobs: int, use_gpus: bool) -> Plan:
    """As many folds or trials at once as fit, with the cores shared out evenly among them."""
    cpus, size = usable_cpus(settings, nodes), settings.workers_per_fold
    slots = cpus
    if use_gpus:
        shares = (math.floor(node.gpus * settings.folds_per_gpu + 0.01) for node in nodes)
        slots = min(cpus, sum(map(min, shares, (int(node.cpus) for node in nodes))))
    if slots < size:
        gpus = sum(node.gpus for node in nodes)
        raise Shortfall(
            f"a fold needs {size} CPU{' and as many GPU' if use_gpus else ''}, and there are "
            f"{cpus} CPU and {gpus:g} GPU to use (cluster.workers_per_fold is {size}, "
            f"cluster.device is {settings.device})"
        )
    teams = min(jobs, slots // size)
    if use_gpus:
        # Ray counts in ten-thousandths, and the shares must not add up to more than the GPU.
        return Plan(teams, size, 1, 10_000 // settings.folds_per_gpu / 10_000)
    cpus_each = cpus // (teams * size)
    while sum(node.cpus // cpus_each for node in nodes) < teams * size:
        cpus_each -= 1
    return Plan(teams, size, cpus_each, 0)


def plan_for_free(settings: Cluster, jobs: int, is_shared: bool) -> Plan:
    """On a cluster that others use too, plans for what they have left free."""

    def plan() -> Plan:
        use_gpus = wants_gpus(settings, working_nodes())
        return plan_workers(settings, working_nodes(free=is_shared), jobs, use_gpus)

    time.sleep(1.5 if is_shared else 0)  # until what our last workers held is reported free
    return wait_for(settings, plan)


def wait_for(settings: Cluster, attempt: Callable[[], Result]) -> Result:
    """Gives a busy or shrunken cluster `wait_seconds` to recover, and no more."""
    deadline = time.monotonic() + settings.wait_seconds
    while True:
        try:
            return attempt()
        except Shortfall as error:
            if time.monotonic() > deadline:
                raise CxrError(
                    f"{error}. Nodes are busy or have left, and none came free in "
                    f"cluster.wait_seconds ({settings.wait_seconds})."
                ) from None
        time.sleep(0.25)


def wait_for_node(settings: Cluster, cpus: int = 1, gpus: float = 0, free: bool = False) -> None:
    """Ray would wait for ever with a task that no node can run."""

    def look() -> None:
        if not any(node.cpus >= cpus and node.gpus >= gpus for node in working_nodes(free)):
            also = f" and {gpus:g} GPU" if gpus else ""
            raise Shortfall(f"no node has {cpus} CPU{also} for this work")

    wait_for(settings, look)
