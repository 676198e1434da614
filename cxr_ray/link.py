"""The link and code stages: they show DVC what lies outside the project.

DVC cannot see installed code, and a path to it or to a user's folder would tie dvc.yaml to one
machine. So `link` makes symbolic links, which DVC hashes through. When the linked package changes,
`code` writes each stage's digest of the files it imports, on which that stage depends.
"""

import ast
import hashlib
import shutil
from pathlib import Path

from cxr_ray import paths
from cxr_ray.config import Params
from cxr_ray.data.locations import local_path

PACKAGE = Path(__file__).resolve().parent
_PACKAGE_LINK = paths.SCRATCH / "package"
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
    targets = {name: local_path(name, source.url) for name, source in params.sources.items()}
    _link_package()
    folder = _emptied(paths.SCRATCH / "sources")
    for name, target in targets.items():
        if target:
            (folder / name).symlink_to(target)
        else:
            (folder / name).write_text("pinned in params.yaml\n")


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
    _PACKAGE_LINK.parent.mkdir(exist_ok=True)
    _PACKAGE_LINK.unlink(missing_ok=True)
    _PACKAGE_LINK.symlink_to(PACKAGE)


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
