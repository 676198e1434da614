"""Which files in a folder may be films, and which class each one's folder names."""

import os
import re
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath

from cxr_ray.sources.own_test import names_only_a_subset

DEAD_LINK = ".dead-link"  # ends the empty file that stands for one in a raw copy

_SYSTEM = re.compile(r"\..*|__macosx|thumbs\.db|desktop\.ini|dicomdir|@eadir", re.IGNORECASE)
_MASK = r"(masks?|seg(s|m|mentations?)?|gt|ground[ _-]?truths?|label[ _-]?maps?)"
_MASK_FOLDER = re.compile(
    rf"((lungs?|infection|left|right|manual|binary|train|test|val|{_MASK})[ _-]?)?{_MASK}",
    re.IGNORECASE,
)
_MASK_FILE = re.compile(
    rf"(?!.*(\b(no|with|without)[ _-]mask|\.dcm$| gt\.))"
    rf"((.*[ _.-](lung)?)?{_MASK}\.\w+|(mask|seg)[ _-].*)",
    re.IGNORECASE,
)
_DOCUMENT = re.compile(
    r".*\.(txt|lst|md|csv|tsv|xlsx?|json|xml|ya?ml|html?|pdf|docx?|py|ipynb|zip|gz|tar|sh|log)"
    r"|licen[cs]e|readme",
    re.IGNORECASE,
)
_PICTURES = re.compile(r"(images?|imgs?|cxr_png)([ _-]?\d+)?", re.IGNORECASE)


def list_files(root: Path) -> list[str]:
    """Every file below `root` as a relative path, in one order on all systems."""
    found: list[str] = []

    def walk(folder: Path, prefix: str, above: frozenset[Path]) -> None:
        for entry in os.scandir(folder):
            if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
                found.append(prefix + entry.name)
            elif entry.name != ".git" and (real := Path(entry).resolve()) not in above:
                walk(Path(entry), f"{prefix}{entry.name}/", above | {real})

    walk(root, "", frozenset([root.resolve()]))
    return sorted(found)


def is_system_file(path: str) -> bool:
    return any(_SYSTEM.fullmatch(part) for part in path.split("/"))


def is_structure(folder: str) -> bool:
    return bool(_PICTURES.fullmatch(folder) or names_only_a_subset(folder))


def why_not_films(root: Path) -> dict[str, str | None]:
    """Every file below `root`, with the reason if it is no film."""
    reasons = {path: _why_not_a_picture(path) for path in list_files(root)}
    pictures = [path for path, reason in reasons.items() if not reason]
    # A set may be named "Lung Segmentation", so the folders that all share do not count.
    shared = len(_shared([path.split("/")[:-1] for path in pictures]))
    masks = [path for path in pictures if _is_mask(*path.split("/")[shared:])]
    return reasons | dict.fromkeys(masks, "not a film: mask")


def list_films(root: Path) -> list[str]:
    return [path for path, reason in why_not_films(root).items() if not reason]


def _is_mask(*parts: str) -> bool:
    *folders, name = parts
    inner = takewhile(lambda part: not _PICTURES.fullmatch(part), reversed(folders))
    return bool(
        _MASK_FILE.fullmatch(name)
        or any(map(_MASK_FOLDER.fullmatch, inner))
        or "masks" in map(str.lower, folders)
    )


def _shared(folders: Iterable[list[str]]) -> list[str]:
    levels = zip(*folders, strict=False)
    return [level[0] for level in takewhile(lambda names: len(set(names)) == 1, levels)]


def _why_not_a_picture(path: str) -> str | None:
    name = path.rpartition("/")[2]
    if is_system_file(path):
        return "not a film: system file"
    if _DOCUMENT.fullmatch(name):
        return "not a film: document"
    if name.endswith(DEAD_LINK):
        return "dead link: its target is missing"
    return None


def label_folders(films: Iterable[str]) -> tuple[list[str], dict[str, list[str]]]:
    """The wrapper folders that all films share, and for each film the folders below them."""
    structure = cache(is_structure)
    folders = {
        film: [part for part in PurePosixPath(film).parent.parts if not structure(part)]
        for film in films
    }
    shared = _shared(filter(None, folders.values()))
    return shared, {film: parts[len(shared) :] for film, parts in folders.items()}
