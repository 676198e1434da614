"""Fetches a source from HTTP(S), S3, git or Kaggle, and tries again where that may help."""

import shutil
import sys
from pathlib import Path

from tenacity import Retrying, retry_if_not_exception_type, stop_after_attempt, wait_exponential

from cxr_ray import paths
from cxr_ray.errors import CxrError, without_secrets
from cxr_ray.sources.locations import GIT, KAGGLE
from cxr_ray.sources.remote.git import fetch_commit
from cxr_ray.sources.remote.http import Transfer
from cxr_ray.sources.remote.kaggle import fetch_dataset
from cxr_ray.sources.remote.s3 import fetch_objects

ATTEMPTS = 3
STALL_SECONDS = 60.0


def fetch(name: str, url: str, folder: Path) -> Path:
    """The archive or folder that was fetched into the empty `folder`."""
    transfer = Transfer(paths.SCRATCH / "partial" / name, STALL_SECONDS)

    def attempt() -> Path:
        shutil.rmtree(folder)
        folder.mkdir()
        if pin := GIT.fullmatch(url):
            return fetch_commit(pin["repository"], pin["commit"], folder, STALL_SECONDS)
        if pin := KAGGLE.fullmatch(url):
            return fetch_dataset(pin["handle"], folder, transfer)
        if url.startswith("s3://"):
            return fetch_objects(url, folder)
        return transfer.save(url, folder / "archive")

    retrying = Retrying(
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(),
        retry=retry_if_not_exception_type((CxrError, KeyboardInterrupt, SystemExit)),
        before_sleep=lambda _: print("The download failed; trying again.", file=sys.stderr),
        reraise=True,
    )
    try:
        return retrying(attempt)
    except Exception as error:  # each client has its own family of errors
        reason = without_secrets(" ".join(str(error).split())) or type(error).__name__
        if isinstance(error, TimeoutError):
            reason = f"it stalled: nothing arrived for {STALL_SECONDS:g} seconds"
        if kept := transfer.kept():
            reason += f"\nA run with the same url resumes the {kept:,} bytes in {transfer.folder}."
        raise CxrError(
            f"source {name} could not be downloaded: {reason}\n"
            f"To use a local copy, set sources.{name}.url in params.yaml to its folder or archive, "
            f"or run `cxr-ray use RECIPE --source {name}=PATH`."
        ) from None
