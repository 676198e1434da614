"""The download stage: a source becomes a raw copy that DVC versions."""

import shutil
from pathlib import Path

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.config.sources import Source
from cxr_ray.runtime.progress import progress_bar
from cxr_ray.sources.archives import unpack
from cxr_ray.sources.checksums import check_pin
from cxr_ray.sources.files import DEAD_LINK, list_files
from cxr_ray.sources.locations import OBJECTS, SAMPLE, local_path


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
        from cxr_ray.sources.phantom import write_sample

        write_sample(films, sample["options"] or "")
        return films
    local = local_path(name, source.url)
    if local:
        origin = local
    else:
        from cxr_ray.sources.remote import fetch

        fetched.mkdir()
        origin = fetch(name, source.url, fetched)
    if source.checksum or OBJECTS.fullmatch(source.url):
        check_pin(name, source, origin)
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
