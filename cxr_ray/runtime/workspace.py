"""Lets any node use the driver's files: directly if it sees them, else by way of a relay."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from cxr_ray import paths
from cxr_ray.errors import CxrError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workspace:
    relay: Any = None  # an actor on the driver's machine; None if there is no other machine
    witness: Path | None = None  # a node sees the files if it sees this one as the driver does
    stamp: tuple[int, ...] = ()

    def witnessed_by(self, file: Path) -> "Workspace":
        return Workspace(self.relay, file, _stamp(file)) if self.relay else self

    def is_visible(self) -> bool:
        return not self.relay or bool(self.witness and _stamp(self.witness) == self.stamp)

    def call(
        self, use: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Runs a function that reads or writes files at a place where those files are."""
        if self.is_visible():
            return use(*args, **kwargs)
        import ray

        result: Result = ray.get(self.relay.call.remote(use, args, kwargs))
        if isinstance(result, Exception):
            raise result
        return result


class _Relay:
    def call(self, use: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            return use(*args, **kwargs)
        except (CxrError, OSError) as error:  # raised by the caller, without Ray's traceback
            return error


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, os.access(file, os.W_OK)


@contextmanager
def beside_driver(kind: type, **options: Any) -> Iterator[Any]:
    """An actor on the driver's node, where it outlives any worker's."""
    import ray

    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    actor = ray.remote(num_cpus=0, label_selector=here, **options)(kind).remote()
    try:
        yield actor
    finally:
        ray.kill(actor)


@contextmanager
def shared_workspace() -> Iterator[Workspace]:
    with beside_driver(_Relay, max_concurrency=8, max_restarts=3, max_task_retries=3) as relay:
        if not paths.SCRATCH.is_dir():  # predicting, outside a project
            yield Workspace(relay)
            return
        with tempfile.NamedTemporaryFile(prefix="witness-", dir=paths.SCRATCH.resolve()) as file:
            yield Workspace(relay).witnessed_by(Path(file.name))
