"""The link and code stages: they show DVC what lies outside the project.

DVC cannot see installed code, and a path to it or to a user's folder would tie dvc.yaml to one
machine. So `link` makes symbolic links, which DVC hashes through. When the linked package changes,
`code` writes the version of each stage's code, on which that stage depends.

DVC does not follow a link to a folder within a source, and stops at a dead one. So in a project
with a local folder `link` runs every time, and lists the files itself if some are links.
"""

import hashlib
import os
import re
import shutil
from pathlib import Path

from cxr_ray import paths
from cxr_ray.config.params import PARAMS, commented
from cxr_ray.config.schema import Params
from cxr_ray.paths import PACKAGE
from cxr_ray.runtime.code import STAGES, code_version
from cxr_ray.runtime.outputs import write_whole
from cxr_ray.runtime.yaml_files import editing, with_text_keys
from cxr_ray.sources.files import list_files
from cxr_ray.sources.locations import local_path
from cxr_ray.training import kept

_PACKAGE_LINK = paths.SCRATCH / "package"
_SOURCES = paths.SCRATCH / "sources"


def run(params: Params) -> None:
    complete_for_dvc(params)
    for name, source in params.sources.items():
        target, link = local_path(name, source.url), _SOURCES / name
        if not target:
            write_whole(link, b"pinned in params.yaml\n")
        elif _holds_links(target):
            write_whole(link, _listing_digest(target))
        else:
            _point(link, target)
    _link_package()
    watch_local_folders(params)
    kept.keep_for_new_threshold(params)


def watch_local_folders(params: Params, project: Path = Path()) -> None:
    """Sets in dvc.yaml whether `link` runs every time, and keeps the films out of git."""
    targets = [local_path(name, source.url, project) for name, source in params.sources.items()]
    home = project.resolve()
    inside = (own.relative_to(home) for own in targets if own and own.is_relative_to(home))
    ignore_in_git([re.sub(r"[][*?\\ ]", r"\\\g<0>", f"/{own}") for own in inside], project)
    with editing(project / paths.PIPELINE) as pipeline:
        stage = pipeline["stages"]["link"]
        stage.pop("always_changed", None)
        if any(target and target.is_dir() for target in targets):
            stage.insert(1, "always_changed", True)


def ignore_in_git(patterns: list[str], project: Path = Path()) -> None:
    file = project / ".gitignore"
    lines = file.read_bytes().splitlines() if file.exists() else []
    if missing := [own for own in map(os.fsencode, patterns) if own not in lines]:
        write_whole(file, b"\n".join([*lines, *missing, b""]))


def write_digests() -> None:
    folder = _emptied(paths.SCRATCH / "code")
    for stage in STAGES:
        (folder / stage).write_text(code_version(stage) + "\n")


def follow_running_code() -> None:
    """Keeps dvc.lock true when a stage is run from another environment than the linked one."""
    if _PACKAGE_LINK.is_symlink() and _PACKAGE_LINK.resolve() != PACKAGE:
        _link_package()
        write_digests()


def _link_package() -> None:
    _point(_PACKAGE_LINK, PACKAGE)
    # Into the package and back out, so that DVC's output is gone when the package has moved, yet
    # is no file of the package's, which `dvc remove --outs` would delete.
    write_whole(paths.SCRATCH / "marker/linked", b"linked\n")
    back = os.path.relpath((paths.SCRATCH / "marker").resolve(), PACKAGE)
    _point(paths.SCRATCH / "via-package", PACKAGE / back)


def _point(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def _holds_links(folder: Path) -> bool:
    entries = list(os.scandir(folder)) if folder.is_dir() else []
    return any(own.is_symlink() or (own.is_dir() and _holds_links(Path(own))) for own in entries)


def _listing_digest(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for name in list_files(folder):
        status = (folder / name).stat() if (folder / name).exists() else None
        stamp = status and (status.st_size, status.st_mtime_ns)
        digest.update(f"{name!a} {stamp}\n".encode())
    return f"{digest.hexdigest()}\n".encode()


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def complete_for_dvc(params: Params) -> None:
    """DVC stops at a key that dvc.yaml names and params.yaml lacks, or at one that is no text."""
    defaults = commented(params, 0)
    named: list[tuple[str, ...]] = [(key,) for key in defaults if key != "cluster"]
    named += [("evaluate", "operating_metric"), ("evaluate", "operating_target")]
    named += [("sources", name, "checksum") for name in params.sources]
    with editing(PARAMS) as document:
        for *parents, key in named:
            own, full = document, defaults
            for parent in parents:
                own, full = own[parent], full[parent]
            if key not in own or (own[key] is None and full[key] is not None):
                own[key] = full[key]
                print(f"Wrote the default of {'.'.join([*parents, key])} into {PARAMS}.")
        for source in document["sources"].values():
            for name in ("labels", "filters", "caps"):
                if not all(isinstance(key, str) for key in source.get(name, {})):
                    source[name] = with_text_keys(source[name])
                    print(f"Put quotes around the keys of `{name}` in {PARAMS}.")
