"""Tells a lost worker, which is worth another try, from an error that would only recur."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from cxr_ray.errors import CxrError

Result = TypeVar("Result")
TRIES = 4
_HEALTHY_SECONDS = 600  # a try that lasts this long clears the count


class WorkerFailed(CxrError):
    """A worker died, or raised something unforeseen."""


def cause_of(error: BaseException) -> str:
    """Ray's messages hold tracebacks, and the cause is near their end."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return (lines[-1] if lines else type(error).__name__)[:500]


@contextmanager
def plain_ray_errors() -> Iterator[None]:
    from ray.exceptions import RayError

    try:
        yield
    except RayError as error:
        cause = getattr(error, "cause", None)
        if isinstance(cause, CxrError | OSError):
            raise cause from None
        raise WorkerFailed(f"a Ray worker failed: {cause_of(error)}") from error


def outlive_failures(attempt: Callable[[], Result]) -> Result:
    """`attempt` starts from its checkpoints, and plans anew for the nodes that are left."""
    failures = 0
    while True:
        started = time.monotonic()
        try:
            with plain_ray_errors():
                return attempt()
        except WorkerFailed as error:
            failures = 1 if time.monotonic() - started > _HEALTHY_SECONDS else failures + 1
            if failures == TRIES:
                raise
            print(f"Trying again, as {error}", flush=True)
