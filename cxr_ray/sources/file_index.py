"""Which films a table's cell names."""

import re
from collections import defaultdict

from cxr_ray.sources.sheet import normal


def file_key(path: str) -> str:
    return normal(path.replace("\\", "/")).removeprefix("./")


class FileIndex:
    """Every way a row may name a film or its folder: each tail of the path, and no extension."""

    def __init__(self, films: list[str]) -> None:
        self.by_path, self.by_key = defaultdict(list), defaultdict(list)
        self.within: dict[str, list[str]] = defaultdict(list)
        for film in films:
            self.by_path[file_key(film)].append(film)
            for tail in _tails(file_key(film)):
                for key in {tail, _without_extension(tail)}:
                    self.by_key[key].append(film)
            for slash in re.finditer("/", film):
                self.within[film[: slash.start()]].append(film)
        self.folders = defaultdict(list)
        for folder in self.within:
            for tail in _tails(file_key(folder)):
                # MIMIC's study 50414267 is the folder s50414267.
                for key in {tail, re.sub(r"^[a-z](?=\d{6,}$)", "", tail)}:
                    self.folders[key].append(folder)

    def find(self, written: str, folders: bool = True) -> list[list[str]]:
        """For each file or folder that may be meant, its films."""
        key = file_key(written)
        # A longer path, as from another machine, must end in the film's whole path.
        whole = (self.by_path[tail] for tail in _tails(key) if tail in self.by_path)
        files = (
            self.by_path.get(key)
            or self.by_key.get(key)
            or self.by_key.get(_without_extension(key))
            or next(whole, [])
        )
        # Where names differ only in letter case, the exact one is meant.
        files = [file for file in files if f"/{file}".endswith(f"/{written}")] or files
        named = self.folders.get(key.rstrip("/").removesuffix(".0"), []) if folders else []
        return [[file] for file in files] or [self.within[folder] for folder in named]


def _without_extension(key: str) -> str:
    return re.sub(r"\.[a-z]\w{1,4}$", "", key)


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
