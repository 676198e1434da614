"""Pins a download to its checksum."""

import hashlib
import json
from pathlib import Path

from cxr_ray import paths
from cxr_ray.config.sources import Source
from cxr_ray.errors import CxrError
from cxr_ray.runtime.outputs import write_json
from cxr_ray.sources.files import list_files


def checksum(path: Path) -> str:
    """SHA-256 of a file, or of a folder's file names and their own sums."""
    if path.is_dir():
        files = [file for file in list_files(path) if (path / file).is_file()]
        listing = "".join(f"{checksum(path / file)}  {file}\n" for file in files)
        return hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_pin(name: str, source: Source, origin: Path) -> None:
    """With no checksum given, the first download pins the later ones."""
    found = checksum(origin)
    pins = json.loads(paths.CHECKSUMS.read_text()) if paths.CHECKSUMS.exists() else {}
    # By hash, as a signed URL is a secret and this file goes into git.
    key = f"{name}@{hashlib.sha256(source.url.encode()).hexdigest()[:12]}"
    expected = source.checksum or pins.get(key)
    if expected is None:
        write_json(paths.CHECKSUMS, {**pins, key: found})
        print(f"{name}: pinned to SHA-256 {found} in {paths.CHECKSUMS}. Commit that file.")
    elif found != expected:
        raise CxrError(
            f"source {name} has the checksum {found}, not the pinned {expected}. "
            f"If the change is meant, set sources.{name}.checksum to the new value."
        )
