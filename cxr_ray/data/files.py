"""Which files in a folder may be films, and which class each one's folder names."""

import os
import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path, PurePosixPath

_SYSTEM = re.compile(r"\..*|__macosx|thumbs\.db|desktop\.ini|dicomdir|@eadir", re.IGNORECASE)
_MASK_FOLDER = re.compile(r"((lung|infection|left|right|manual)[ _-]?)?masks?", re.IGNORECASE)
_MASK_FILE = re.compile(r".*[ _.-]masks?\.\w+", re.IGNORECASE)
_DOCUMENT = re.compile(
    r".*\.(txt|md|csv|tsv|xlsx?|json|xml|ya?ml|html?|pdf|docx?|py|ipynb|zip|gz|tar|sh|log)"
    r"|licen[cs]e|readme",
    re.IGNORECASE,
)
_STRUCTURE = re.compile(r"train(ing)?|val(id|idation)?|test(ing)?|images?|imgs?", re.IGNORECASE)


def list_files(root: Path) -> list[str]:
    """Every file below `root` as a relative path, in one order on all systems."""
    found: list[str] = []

    def walk(folder: Path, prefix: str, above: frozenset[Path]) -> None:
        for entry in os.scandir(folder):
            if not entry.is_dir():
                found.append(prefix + entry.name)
            elif entry.name != ".git" and (real := Path(entry).resolve()) not in above:
                walk(Path(entry), f"{prefix}{entry.name}/", above | {real})

    walk(root, "", frozenset([root.resolve()]))
    return sorted(found)


def is_system_file(path: str) -> bool:
    return any(_SYSTEM.fullmatch(part) for part in path.split("/"))


def why_not_a_film(path: str) -> str | None:
    *folders, name = path.split("/")
    if is_system_file(path):
        return "not a film: system file"
    if _MASK_FILE.fullmatch(name) or any(_MASK_FOLDER.fullmatch(part) for part in folders):
        return "not a film: mask"
    if _DOCUMENT.fullmatch(name):
        return "not a film: document"
    return None


def label_folders(films: Iterable[str]) -> tuple[list[str], dict[str, list[str]]]:
    """The wrapper folders that all films share, and for each film the folders below them."""
    folders = {
        film: [part for part in PurePosixPath(film).parent.parts if not _STRUCTURE.fullmatch(part)]
        for film in films
    }
    levels = zip(*(parts for parts in folders.values() if parts), strict=False)
    shared = [level[0] for level in takewhile(lambda names: len(set(names)) == 1, levels)]
    return shared, {film: parts[len(shared) :] for film, parts in folders.items()}
