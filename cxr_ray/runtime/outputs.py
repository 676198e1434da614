"""Writes to the project so that a fault leaves nothing that passes as whole.

A file is replaced and never opened in place, as it may be a hard link into DVC's cache.
"""

import json
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cxr_ray.errors import CxrError

_PARTIAL = ".partial"


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yields a name to write to. It is the writer's own, as a retried task may meet its twin."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{secrets.token_hex(4)}{_PARTIAL}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        raise OSError(f"{path} could not be written: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, value: object) -> None:
    write_whole(path, f"{json.dumps(value, indent=2)}\n".encode())


def sweep(folder: Path) -> None:
    """Deletes what killed writers left."""
    for partial in folder.rglob(f"*{_PARTIAL}"):
        partial.unlink(missing_ok=True)


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """Its name is fixed, so that the next run clears what a killed one left."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield folder.resolve()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def whole_folder(folder: Path) -> Iterator[Path]:
    """Yields a folder to fill, which takes the place of `folder` only if all goes well."""
    shutil.rmtree(folder, ignore_errors=True)
    with scratch_folder(folder.with_name(f"{folder.name}-unfinished")) as staging:
        yield staging
        sweep(staging)
        staging.rename(folder)


def need_space(folder: Path, size: int, purpose: str) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise CxrError(
            f"{purpose} need {gigabytes(size)}, and the disk of {folder} has {gigabytes(free)} free"
        )


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{1 if size >= 1e9 else 3}f} GB"


def set_aside_others(home: Path, names: Iterable[str]) -> None:
    """DVC hashes `home` whole, so a folder that no stage makes would set a clone apart."""
    for path in sorted(set(home.glob("*/")) - {home / name for name in names}):
        target = home.parent / "removed" / f"{path.name}-{time.strftime('%Y%m%d-%H%M%S')}"
        target.parent.mkdir(exist_ok=True)
        shutil.move(path, target)
        print(f"{path} is not in params.yaml: moved to {target}")
