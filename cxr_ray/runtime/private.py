"""Starts a Ray of our own, with a home and a temporary folder that suit it."""

import os
import re
import resource
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from cxr_ray.config.cluster import Cluster
from cxr_ray.errors import CxrError
from cxr_ray.runtime.faults import cause_of
from cxr_ray.runtime.lean import without_node_helpers

_FEWEST_OPEN_FILES = 128
# A Unix socket's path may have 103 bytes on macOS, and Ray adds up to 68.
_LONGEST_FOLDER = 35
_SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_WORKER_MODULE = "cxr_ray_worker_home"
_LOGS = ("gcs_server.err", "raylet.err", "runtime_env_agent.err", "dashboard_agent.err")
_LOGGED_ERROR = re.compile(r"^(?:\[\S+ \S+ [EC] .*?:\d+: +|E\d{4} .*?\] |(?=\w+Error: ))(.+)", re.M)


@contextmanager
def private_ray(settings: Cluster, options: dict[str, Any]) -> Iterator[None]:
    import ray

    files = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()).absolute()
    with ExitStack() as stack:
        try:
            _check_machine()
            short = next((path for path in _SHORT_FOLDERS if os.access(path, os.W_OK)), None)
            home = Path(stack.enter_context(tempfile.TemporaryDirectory("", "cxr-ray-", short)))
            stack.callback(ray.shutdown)
            with (
                _environment(RAY_TMPDIR=str(_short_name(files, home)), **_furnish(home)),
                without_node_helpers(),
            ):
                ray.init("local", num_cpus=settings.cpus, include_dashboard=False, **options)
        except Exception as error:  # Ray raises plain Exception too
            raise CxrError(_explain(cause_of(error), files)) from None
        yield


def _check_machine() -> None:
    """Without these, Ray waits in native code and raises nothing."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most != resource.RLIM_INFINITY and most < _FEWEST_OPEN_FILES:
        raise OSError(f"a process may open only {most} files")
    try:
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname(), timeout=5).close()
    except OSError as error:
        raise OSError(f"it needs connections to 127.0.0.1, which fail: {error}") from None


def _short_name(folder: Path, home: Path) -> Path:
    """A link, so that logs and spilled objects stay on the disk that the user chose."""
    folder.mkdir(parents=True, exist_ok=True)
    if len(bytes(folder)) <= _LONGEST_FOLDER:
        return folder
    (home / "tmp").symlink_to(folder)
    return home / "tmp"


def _furnish(home: Path) -> dict[str, str]:
    """The environment that gives Ray's own processes this home, and its workers the user's."""
    # Ray asks cloud metadata addresses who hosts it, unless it finds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    # Each worker imports this as it starts. A runtime_env would waste those that Ray starts early,
    # and a module of our package could come from another copy of it than the driver's.
    (home / f"{_WORKER_MODULE}.py").write_text(
        f"import os\nos.environ['HOME'] = {str(Path.home())!a}\n"
    )

    def extended(key: str, separator: str, entry: str) -> dict[str, str]:
        return {key: separator.join(filter(None, (entry, os.environ.get(key))))}

    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),  # where `pip install --user` puts Ray itself
        **extended("PYTHONPATH", os.pathsep, str(home)),
        **extended("RAY_preload_python_modules", ",", _WORKER_MODULE),
    }


@contextmanager
def _environment(**changes: str) -> Iterator[None]:
    before = {key: os.environ[key] for key in changes if key in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for key in changes:
            del os.environ[key]
        os.environ.update(before)


def _explain(cause: str, files: Path) -> str:
    logs = max(files.glob(f"ray/session_*_{os.getpid()}/logs"), default=None)
    where = f"Its logs are in {logs}." if logs else f"It wrote no logs to {files / 'ray'}."
    # When one of its processes dies, Ray raises only that it waited in vain.
    for log in (logs / name for name in _LOGS if logs and (logs / name).exists()):
        if logged := _LOGGED_ERROR.search(log.read_text(errors="replace")):
            where += f" {log.name} says: {logged[1][:200]}"
            break
    return (
        f"Ray could not start: {cause}\n{where}\n"
        "Check that memory, /dev/shm and that disk have room, and that `ulimit -n` and `ulimit -u` "
        "are not low. Unset any RAY_ variables, or set TMPDIR to a local folder that you can write."
    )
