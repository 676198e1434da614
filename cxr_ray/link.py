"""The link and code stages: they show DVC what lies outside the project.

DVC cannot see installed code, and a path to it or to a user's folder would tie dvc.yaml to one
machine. So `link` makes symbolic links, which DVC hashes through. When the linked package changes,
`code` writes each stage's digest of the files it imports, on which that stage depends.

DVC does not follow a link to a folder within a source, and stops at a dead one. So in a project
with a local folder `link` runs every time, and lists the files itself if some are links.
"""

import ast
import hashlib
import os
import shutil
from pathlib import Path

from cxr_ray import paths
from cxr_ray.config import Params
from cxr_ray.data.files import list_files
from cxr_ray.data.locations import local_path
from cxr_ray.models import kept
from cxr_ray.outputs import write_whole
from cxr_ray.params import complete_for_dvc, editing

PACKAGE = Path(__file__).resolve().parent
_PACKAGE_LINK = paths.SCRATCH / "package"
_SOURCES = paths.SCRATCH / "sources"
STAGE_MODULES = {
    "download": "cxr_ray.data.download",
    "prepare": "cxr_ray.data.prepare",
    "split": "cxr_ray.data.split",
    "augment": "cxr_ray.data.augment",
    "train": "cxr_ray.models.train",
    "tune": "cxr_ray.models.tune",
    "baselines": "cxr_ray.models.baselines",
    "audit": "cxr_ray.scoring.audit",
    "evaluate": "cxr_ray.scoring.evaluate",
}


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
    """Sets in dvc.yaml whether `link` runs every time."""
    targets = (local_path(name, source.url, project) for name, source in params.sources.items())
    with editing(project / paths.PIPELINE) as pipeline:
        stage = pipeline["stages"]["link"]
        stage.pop("always_changed", None)
        if any(target and target.is_dir() for target in targets):
            stage.insert(1, "always_changed", True)


def write_digests() -> None:
    folder = _emptied(paths.SCRATCH / "code")
    for stage in STAGE_MODULES:
        (folder / stage).write_text(code_digest(stage) + "\n")


def follow_running_code() -> None:
    """Keeps dvc.lock true when a stage is run from another environment than the linked one."""
    if _PACKAGE_LINK.is_symlink() and _PACKAGE_LINK.resolve() != PACKAGE:
        _link_package()
        write_digests()


def stage_files(stage: str) -> list[Path]:
    """The package's files that a stage imports, at any depth. __init__.py has the version."""
    found = {PACKAGE / "__init__.py"}
    modules = [STAGE_MODULES[stage]]
    while modules:
        package, *parts = modules.pop().split(".")
        file = PACKAGE.joinpath(*parts).with_suffix(".py")
        if package != "cxr_ray" or file in found or not file.is_file():
            continue
        found.update([file, *file.parent.glob(f"{file.stem}.html")])
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module:
                modules += [node.module, *(f"{node.module}.{name.name}" for name in node.names)]
    return sorted(found)


def code_digest(stage: str) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in stage_files(stage))).hexdigest()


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
