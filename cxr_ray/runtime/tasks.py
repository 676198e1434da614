"""Spreads work over the nodes, and never waits on a cluster that cannot do it."""

import pickle
import queue
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from threading import Thread
from typing import Any, TypeVar

from cxr_ray.errors import CxrError
from cxr_ray.runtime.faults import TRIES
from cxr_ray.runtime.lean import prompt_ray_data
from cxr_ray.runtime.progress import progress_bar
from cxr_ray.runtime.resources import usable_cpus, wait_for, wait_for_node, working_nodes
from cxr_ray.runtime.session import Session, silence_ray_loggers

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_ITEMS_A_TASK = 8


def map_shards(
    session: Session, work: Callable[[Item], Result], items: Sequence[Item], title: str
) -> list[Result]:
    """Runs `work` on each item with Ray Data, and returns the results in the items' order."""
    import ray

    if not session.is_remote:  # the workers import Ray Data while the driver does
        warm_up = ray.remote(lambda: bool(import_module("ray.data")))
        for _ in range(min(len(items), _cpus(session))):
            warm_up.remote()
    import ray.data

    silence_ray_loggers()
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False

    def task(row: dict[str, Any]) -> dict[str, Any]:
        outcome: object
        try:
            session.admit_worker()
            outcome = [work(item) for item in pickle.loads(row["items"])]
        except (CxrError, OSError) as error:  # shown as itself, not inside Ray's traceback
            outcome = error
        node = ray.util.get_node_ip_address()
        return {"start": row["start"], "outcome": pickle.dumps(outcome), "node": node}

    settings = session.settings
    wait_for_node(settings, free=session.is_remote)
    parts = _tapering_parts(len(items), _cpus(session))
    rows = [{"start": part.start, "items": pickle.dumps(items[part])} for part in parts]
    results: dict[int, list[Result]] = {}
    shares: Counter[str] = Counter()
    with (
        prompt_ray_data(is_private=not session.is_remote),
        progress_bar(title, len(items), "shard") as bar,
    ):
        outcomes = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
            task, compute=ray.data.TaskPoolStrategy(size=settings.cpus), max_retries=TRIES
        )
        for row in _watched(session, outcomes.iter_rows):
            result = results[row["start"]] = pickle.loads(row["outcome"])
            if isinstance(result, Exception):
                raise result
            shares[row["node"]] += len(result)
            bar.update(len(result))
    print_shares(session, title, shares)
    return [result for start in sorted(results) for result in results[start]]


def _tapering_parts(count: int, cpus: int) -> Iterator[slice]:
    """Each task has a cost of its own, so they start long. They end short, to finish together."""
    start = 0
    while start < count:
        size = max(1, min(_MOST_ITEMS_A_TASK, (count - start) // (2 * cpus)))
        yield slice(start, start + size)
        start += size


def _watched(session: Session, rows: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    """Ray Data's iterator has no timeout, so it runs in a thread while this one keeps watch."""
    arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def drain() -> None:
        try:
            for row in rows():
                arrivals.put(row)
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)

    Thread(target=drain, daemon=True).start()
    while True:
        try:
            row = arrivals.get(timeout=1)
        except queue.Empty:
            wait_for_node(session.settings)
            continue
        if isinstance(row, Exception):
            raise row
        if row is None:
            return
        yield row


def run_tasks(
    session: Session,
    work: Callable[..., tuple[Any, Result]],
    calls: Sequence[tuple[Any, ...]],
    title: str,
    gpus: float = 0,
    retries: int = TRIES,
) -> tuple[list[Any], list[Result]]:
    """For `work` that returns a bulky value and a summary. Only the summaries reach the driver.

    The values stay in the object store of the node that made them, and come back as references.
    """
    import ray

    def run(*arguments: Any) -> tuple[Any, tuple[Result, str]]:
        session.admit_worker()
        value, summary = work(*arguments)
        return value, (summary, ray.util.get_node_ip_address())

    task = ray.remote(num_returns=2, num_gpus=gpus, max_calls=0, max_retries=retries)(run)
    wait_for_node(session.settings, gpus=gpus, free=session.is_remote)
    values: list[Any] = []
    running: dict[Any, int] = {}
    summaries: dict[int, Result] = {}
    shares: Counter[str] = Counter()
    with progress_bar(title, len(calls), "task", delay=8) as bar:
        while len(summaries) < len(calls):
            # Uncapped, Ray gets them all, and hands them to nodes as those join.
            while len(values) < len(calls) and len(running) < (session.settings.cpus or len(calls)):
                value, summary = task.remote(*calls[len(values)])
                running[summary] = len(values)
                values.append(value)
            finished, _ = ray.wait(list(running), timeout=1)
            if not finished:
                wait_for_node(session.settings, gpus=gpus)
            for summary in finished:
                summaries[running.pop(summary)], node = ray.get(summary)
                shares[node] += 1
                bar.update()
    print_shares(session, title, shares)
    return values, [summaries[index] for index in range(len(calls))]


def print_shares(session: Session, title: str, shares: Counter[str]) -> None:
    if session.is_remote and shares:
        listed = ", ".join(f"{node} ({count})" for node, count in sorted(shares.items()))
        print(f"{title} ran on {listed}", flush=True)


def _cpus(session: Session) -> int:
    return wait_for(session.settings, lambda: usable_cpus(session.settings, working_nodes()))
