"""Where unfinished runs are kept: in the project, or on S3-compatible storage."""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from cxr_ray import paths
from cxr_ray.errors import CxrError
from cxr_ray.runtime.outputs import sweep, write_whole
from cxr_ray.runtime.workspace import Workspace

_PROJECT_ID = paths.SCRATCH / "id"


@dataclass(frozen=True)
class Place:
    """A file or folder that every node can reach. A file is written whole or not at all."""

    url: str
    workspace: Workspace

    def __truediv__(self, name: str) -> Self:
        return replace(self, url=f"{self.url}/{name}")

    def exists(self) -> bool:
        return self.workspace.call(Path.exists, Path(self.url))

    def read_bytes(self) -> bytes:
        return self.workspace.call(Path.read_bytes, Path(self.url))

    def write_bytes(self, content: bytes, /) -> None:
        self.workspace.call(write_whole, Path(self.url), content)

    def remove(self) -> None:
        self.workspace.call(_remove, Path(self.url))

    def keep_only(self, names: Iterable[str]) -> None:
        """On the driver: deletes the other runs in this folder."""
        folder = Path(self.url)
        for stale in set(folder.glob("*")) - {folder / name for name in names}:
            _remove(stale)
        sweep(folder)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)


class _S3Place(Place):
    def exists(self) -> bool:
        with self._storage() as storage:
            return bool(storage.exists(self.url))

    def read_bytes(self) -> bytes:
        with self._storage() as storage:
            return bytes(storage.cat_file(self.url))

    def write_bytes(self, content: bytes, /) -> None:
        with self._storage() as storage:
            storage.pipe_file(self.url, content)

    def remove(self) -> None:
        with self._storage() as storage, suppress(FileNotFoundError):
            storage.rm(self.url, recursive=True)

    def keep_only(self, names: Iterable[str]) -> None:
        with self._storage() as storage:
            found = storage.ls(self.url) if storage.exists(self.url) else []
        for stale in {key.rpartition("/")[2] for key in found} - set(names):
            (self / stale).remove()

    @contextmanager
    def _storage(self) -> Iterator[Any]:
        from botocore.exceptions import BotoCoreError, ClientError
        from s3fs import S3FileSystem

        options = {"connect_timeout": 3, "retries": {"total_max_attempts": 1}}  # s3fs retries too
        try:
            yield S3FileSystem(use_listings_cache=False, config_kwargs=options)
        except (BotoCoreError, ClientError, OSError, ValueError) as error:
            raise CxrError(f"cluster.checkpoints: cannot use {self.url}: {error}") from None


def checkpoint_root(url: str | None, workspace: Workspace) -> Place:
    if url is None:
        return Place(str(paths.CHECKPOINTS.resolve()), workspace)
    # Each working copy has its own folder, so that none clears away a teammate's run.
    if not _PROJECT_ID.exists():
        write_whole(_PROJECT_ID, secrets.token_hex(8).encode())
    return _S3Place(url.rstrip("/"), workspace) / _PROJECT_ID.read_text()
