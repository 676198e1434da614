"""Takes out Ray's waits, and the processes that serve only its dashboard and autoscaler.

A private Ray has neither, and starting them takes longer than a small stage's work. Ray has no
switch for any of this, which is one reason why its series is pinned.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch
from uuid import uuid4


def _nothing(*_: Any, **__: Any) -> None:
    pass


def _silenced(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, _nothing)


@contextmanager
def without_node_helpers() -> Iterator[None]:
    from ray._private import utils
    from ray._private.node import Node

    start = Node.start_ray_processes

    def start_and_wait(node: Any) -> None:
        """Ray itself looks for the new node once a second."""
        start(node)
        deadline = time.monotonic() + 10
        while not node.get_gcs_client().get_all_node_info() and time.monotonic() < deadline:
            time.sleep(0.02)

    idle = _silenced("start_monitor", "start_api_server", "start_log_monitor")
    with (
        patch.multiple(Node, start_ray_processes=start_and_wait, **idle),
        patch.object(utils, "get_dashboard_dependency_error", ImportError),  # the minimal agent
    ):
        yield


@contextmanager
def prompt_ray_data(is_private: bool) -> Iterator[None]:
    """Ray Data's own count of the cores starts at none, and finds a new node up to 20 s late."""
    import ray
    from ray.data._internal.execution import streaming_executor
    from ray.data._internal.stats import _StatsManager

    create = streaming_executor.create_cluster_autoscaler
    fixed_size = SimpleNamespace(**_silenced("try_trigger_scaling", "on_executor_shutdown"))

    def total() -> Any:
        """Counts each core twice, so that its next task is already waiting."""
        resources = ray.cluster_resources()
        resources["CPU"] = 2 * resources.get("CPU", 0)
        return ray.data.ExecutionResources.from_resource_dict(resources)

    def autoscaler(*arguments: Any, **options: Any) -> Any:
        own = fixed_size if is_private else create(*arguments, **options)
        own.get_total_resources = total
        return own

    reports = _silenced(
        "register_dataset_to_stats_actor", "update_execution_metrics", "update_iteration_metrics"
    )
    unreported = patch.multiple(
        _StatsManager, gen_dataset_id_from_stats_actor=lambda: uuid4().hex, **reports
    )
    with (
        patch.object(streaming_executor, "create_cluster_autoscaler", autoscaler),
        unreported if is_private else nullcontext(),
    ):
        yield
