"""Fetches a source from HTTP(S), S3, git or Kaggle into an empty folder."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import fsspec
from aiohttp import ClientTimeout
from fsspec.callbacks import TqdmCallback
from tenacity import Retrying, retry_if_not_exception_type, stop_after_attempt, wait_exponential

from cxr_ray.data.locations import GIT, KAGGLE
from cxr_ray.errors import CxrError
from cxr_ray.progress import progress_bar

ATTEMPTS = 3


def fetch(name: str, url: str, folder: Path) -> Path:
    """The archive or folder that was fetched."""

    def attempt(get: Callable[[str, Path], Path]) -> Path:
        shutil.rmtree(folder)
        folder.mkdir()
        return get(url, folder)

    retrying = Retrying(
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(),
        retry=retry_if_not_exception_type((CxrError, KeyboardInterrupt)),
        before_sleep=lambda _: print("The download failed; trying again.", file=sys.stderr),
        reraise=True,
    )
    get = _git if GIT.fullmatch(url) else _kaggle if KAGGLE.fullmatch(url) else _objects
    try:
        return retrying(attempt, get)
    except Exception as error:  # each client has its own family of errors
        reason = " ".join(str(error).split()) or type(error).__name__
        if isinstance(error, FileNotFoundError):
            reason = f"not found ({reason})"
        raise CxrError(
            f"source {name} could not be downloaded: {reason}\n"
            f"To use a local copy, set sources.{name}.url in params.yaml to its folder or archive, "
            f"or run `cxr-ray use RECIPE --source {name}=PATH`."
        ) from None


def _objects(url: str, folder: Path) -> Path:
    if url.startswith("s3://"):
        filesystem, remote = fsspec.url_to_fs(url)
        keys = [remote] if filesystem.isfile(remote) else filesystem.find(remote)
    else:
        timeout = ClientTimeout(total=None, sock_connect=15, sock_read=60)
        options = {"timeout": timeout, "trust_env": True}
        filesystem, remote, keys = fsspec.filesystem("http", client_kwargs=options), url, [url]
    if keys == [remote]:
        bar = TqdmCallback(
            tqdm_cls=lambda total, **_: progress_bar("download", total, "B", unit_scale=True)
        )
        filesystem.get_file(remote, str(folder / "archive"), callback=bar)
        bar.close()
        return folder / "archive"
    names = [PurePosixPath(key).relative_to(remote) for key in keys if not key.endswith("/")]
    if not names:
        raise FileNotFoundError(url)
    with progress_bar("download", len(names), "file") as files:
        for relative in names:
            if ".." in relative.parts:
                raise CxrError(f"the key {str(relative)!r} points outside its folder")
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            filesystem.get_file(f"{remote.rstrip('/')}/{relative}", str(folder / relative))
            files.update()
    return folder


def _git(url: str, folder: Path) -> Path:
    pin = GIT.fullmatch(url)
    assert pin
    # Links become plain files and line ends stay as committed: the same bytes on every system.
    git = ["git", "-C", str(folder), "-c", "core.symlinks=false", "-c", "core.autocrlf=false"]
    for command in (
        ["init", "--quiet"],
        ["fetch", "--progress", "--depth=1", "--", pin["repository"], pin["commit"]],
        ["checkout", "--quiet", pin["commit"]],
    ):
        environment = {**os.environ, "GIT_DIR": ".git", "GIT_TERMINAL_PROMPT": "0"}
        if subprocess.run([*git, *command], env=environment, check=False).returncode:
            raise OSError(f"git {command[0]} failed")
    shutil.rmtree(folder / ".git")
    return folder


def _kaggle(url: str, folder: Path) -> Path:
    import kagglehub

    # Its own cache would keep a second copy, which DVC does not check.
    os.environ["KAGGLEHUB_CACHE"] = str(folder)
    return Path(kagglehub.dataset_download(url.removeprefix("kaggle://")))
