"""The record of each film's place in the split, which goes into git so that it lasts.

A film is known there by a hash of its file's bytes. That survives a new name or label, and gives
away no name, as a hash of its path could.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cxr_ray import paths
from cxr_ray.config.data import Split
from cxr_ray.config.params import read_yaml
from cxr_ray.errors import CxrError
from cxr_ray.runtime.csv_files import read_csv, write_csv

# A place is a fold's number, or one of these.
TEST, ANY_FOLD, NOWHERE = -1, -2, -3
_DIGITS = 16


def recorded(settings: Split, file_hashes: Iterable[str]) -> list[int]:
    """A record made with another number of folds still settles the test set."""
    own = _file(settings)
    others = sorted(set(own.parent.glob(_file(settings, "*").name)) - {own})
    places = {
        film: TEST if at == TEST else ANY_FOLD for f in others for film, at in _read(f).items()
    }
    places |= _read(own)
    return [places.get(digest[:_DIGITS], NOWHERE) for digest in file_hashes]


def record(settings: Split, file_hashes: Iterable[str], places: Iterable[int]) -> None:
    """Films that are gone stay in it, so that they find their place if they come back."""
    films = (digest[:_DIGITS] for digest in file_hashes)
    merged = _read(_file(settings)) | dict(zip(films, places, strict=True))
    rows = sorted((film, "test" if at == TEST else f"fold {at}") for film, at in merged.items())
    write_csv(_file(settings), ["film", "place"], rows)


def adopt_unrecorded(settings: Split) -> None:
    """Records the split of a project that has none on record, before DVC deletes its tables."""
    if paths.SPLITS.exists() or not (paths.SPLIT.exists() and paths.MANIFEST.exists()):
        return
    from cxr_ray.data import tables

    films, split = tables.read_table(paths.MANIFEST), tables.read_table(paths.SPLIT)
    digests = dict(zip(films["image_id"], films["file_sha256"], strict=True))
    places = {
        digests[film]: TEST if subset == "test" else int(fold)
        for film, subset, fold in zip(
            split["image_id"], split["subset"], split["fold"], strict=True
        )
        if subset != "external" and film in digests
    }
    record(_last_run()[0] or settings, places, places.values())


def check_same_as_unrecorded(settings: Split) -> None:
    """In a clone that has not pulled its tables, dvc.lock alone tells that the split has moved."""
    if paths.SPLITS.exists():
        return
    before, stage = _last_run()
    if before != settings:
        return
    found = hashlib.md5(paths.SPLIT.read_bytes(), usedforsecurity=False).hexdigest()
    if found not in [output.get("md5") for output in stage["outs"]]:
        paths.SPLIT.unlink()
        raise CxrError(
            f"this project has a test set that is not here and not recorded in {paths.SPLITS}/. "
            "To keep it, run `git restore dvc.lock`, `dvc pull` and `dvc repro`. "
            "To draw a new one, set split.name to a new name."
        )


def _last_run() -> tuple[Split | None, dict[str, Any]]:
    lock = read_yaml(paths.LOCK) if paths.LOCK.exists() else {}
    stage = lock.get("stages", {}).get("split")
    return stage and Split(**stage["params"]["params.yaml"]["split"]), stage


def _file(settings: Split, folds: str = "") -> Path:
    name = f"{settings.name}-test-{settings.test:g}-seed-{settings.seed}"
    return paths.SPLITS / f"{name}-folds-{folds or settings.folds}.csv"


def _read(path: Path) -> dict[str, int]:
    try:
        return {
            row["film"]: TEST if row["place"] == "test" else int(row["place"].removeprefix("fold "))
            for row in (read_csv(path) if path.exists() else [])
        }
    except (KeyError, ValueError, AttributeError):
        raise CxrError(
            f"{path} is damaged: restore it from git. After a merge, keep the lines of both sides."
        ) from None
