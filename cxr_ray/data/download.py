"""The download stage: a source becomes a raw copy that DVC versions."""

import hashlib
import json
import shutil
from pathlib import Path

from cxr_ray import paths
from cxr_ray.config import Params, Source
from cxr_ray.data.archives import unpack
from cxr_ray.data.files import DEAD_LINK, list_files
from cxr_ray.data.locations import OBJECTS, SAMPLE, local_path
from cxr_ray.errors import CxrError
from cxr_ray.outputs import write_json
from cxr_ray.progress import progress_bar


def run(params: Params, name: str) -> None:
    # Built aside and moved in whole, so that half a download never looks finished.
    staging = (paths.SCRATCH / "download" / name).resolve()
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        films = _obtain(name, params.sources[name], staging)
        for control in [*films.rglob(".dvcignore"), *films.rglob(".dvc")]:
            # DVC refuses an output that holds its own files.
            control.rename(control.with_name(f"{control.name}-disabled"))
        shutil.rmtree(paths.RAW / name, ignore_errors=True)
        paths.RAW.mkdir(parents=True, exist_ok=True)
        shutil.move(films, paths.RAW / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    print(f"{name}: {len(list_files(paths.RAW / name)):,} files in {paths.RAW / name}")


def _obtain(name: str, source: Source, staging: Path) -> Path:
    films, fetched = staging / "films", staging / "fetched"
    films.mkdir()
    if sample := SAMPLE.fullmatch(source.url):
        from cxr_ray.data.phantom import write_sample

        write_sample(films, sample["options"] or "")
        return films
    local = local_path(name, source.url)
    if local:
        origin = local
    else:
        from cxr_ray.data.remote import fetch

        fetched.mkdir()
        origin = fetch(name, source.url, fetched)
    if source.checksum or OBJECTS.fullmatch(source.url):
        _check_pin(name, source, origin)
    if origin.is_file():
        unpack(origin, films, f"source {name}")
    elif not origin.is_relative_to(staging):
        _copy(origin, films)
    else:
        return origin
    return films


def _copy(origin: Path, folder: Path) -> None:
    files = list_files(origin)
    with progress_bar("copy", len(files), "file", delay=1) as bar:
        for file in files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            if (origin / file).is_file():
                shutil.copyfile(origin / file, folder / file)
            else:  # prepare counts it among the unreadable
                (folder / f"{file}{DEAD_LINK}").touch()
            bar.update()


def checksum(path: Path) -> str:
    """SHA-256 of a file, or of a folder's file names and their own sums."""
    if path.is_dir():
        files = [file for file in list_files(path) if (path / file).is_file()]
        listing = "".join(f"{checksum(path / file)}  {file}\n" for file in files)
        return hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _check_pin(name: str, source: Source, origin: Path) -> None:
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
