"""Turns a source's raw copy into labelled candidates, and rejects with a reason for the rest."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from cxr_ray.config import Source
from cxr_ray.data.files import is_system_file, label_folders, list_files, why_not_a_film
from cxr_ray.data.sheet import normal, read_sheet
from cxr_ray.errors import CxrError

_DETAILS = ("patient", "view", "sex", "age")


class Reject(NamedTuple):
    source: str
    path: str
    reason: str
    unreadable: bool = False  # counts toward prepare.max_unreadable


@dataclass(frozen=True)
class Candidate:
    source: str
    path: str
    label: str
    details: dict[str, str] = field(default_factory=dict)

    @property
    def image_id(self) -> str:
        name = unicodedata.normalize("NFC", f"{self.source}/{self.path}")
        return hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:16]

    def rejected(self, reason: str, unreadable: bool = False) -> Reject:
        return Reject(self.source, self.path, reason, unreadable)


def list_source(
    name: str, source: Source, root: Path, classes: list[str]
) -> tuple[list[Candidate], list[Reject]]:
    lister = _Lister(name, source, root, classes)
    entries = list(lister.from_table(source.table) if source.table else lister.from_folders())
    rejects = lister.not_films + [entry for entry in entries if isinstance(entry, Reject)]
    return [entry for entry in entries if isinstance(entry, Candidate)], rejects


def _matches(value: str, pattern: str) -> bool:
    # Only * is a wildcard: brackets and question marks occur in real labels.
    return fnmatchcase(normal(value), re.sub(r"([\[?])", r"[\1]", normal(pattern)))


def _file_key(path: str) -> str:
    return normal(path.replace("\\", "/")).removeprefix("./")


def _without_extension(key: str) -> str:
    return re.sub(r"\.[a-z]\w{1,4}$", "", key)


class _FileIndex:
    """Every way a row may name a film: each tail of its path, with or without extension."""

    def __init__(self, films: list[str]) -> None:
        self.by_path, self.by_key = defaultdict(list), defaultdict(list)
        for film in films:
            self.by_path[_file_key(film)].append(film)
            for tail in _tails(_file_key(film)):
                for key in {tail, _without_extension(tail)}:
                    self.by_key[key].append(film)

    def find(self, written: str) -> list[str]:
        key = _file_key(written)
        # A longer path, as from another machine, must end in the film's whole path.
        whole = (self.by_path[tail] for tail in _tails(key) if tail in self.by_path)
        files = (
            self.by_path.get(key)
            or self.by_key.get(key)
            or self.by_key.get(_without_extension(key))
            or next(whole, [])
        )
        # Where names differ only in letter case, the exact one is meant.
        return [file for file in files if f"/{file}".endswith(f"/{written}")] or files


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


class _Lister:
    def __init__(self, name: str, source: Source, root: Path, classes: list[str]) -> None:
        self.name, self.source, self.root = name, source, root
        self.exact = {normal(label): label for label in classes}
        self.exact |= {normal(label): target for label, target in source.labels.items()}
        self.reasons = {path: why_not_a_film(path) for path in list_files(root)}
        self.films = [path for path, reason in self.reasons.items() if not reason]
        self.not_films = [Reject(name, path, why) for path, why in self.reasons.items() if why]

    def class_of(self, label: str) -> str | None:
        if normal(label) in self.exact:
            return self.exact[normal(label)]
        targets = {to for pattern, to in self.source.labels.items() if _matches(label, pattern)}
        if len(targets) > 1:
            raise CxrError(f"sources.{self.name}.labels: {label!r} matches {sorted(targets)}")
        return targets.pop() if targets else None

    def entry(self, path: str, label: str, cells: dict[str, str]) -> Candidate | Reject:
        for column, kept in self.source.filters.items():
            value = cells.get(column, path)
            if not any(_matches(value, pattern) for pattern in kept):
                shown = "path" if column == "path" else f"{column} is {value!r}"
                return Reject(self.name, path, f"filtered out: {shown}")
        if not label:
            return Reject(self.name, path, "no label")
        if not (target := self.class_of(label)):
            return Reject(self.name, path, f"label maps to no class: {label}")
        details = {key: cells.get(getattr(self.source.columns, key), "") for key in _DETAILS}
        pattern = self.source.patient_pattern
        if pattern and not details["patient"] and (found := re.search(pattern, Path(path).name)):
            details["patient"] = found[1 if found.re.groups else 0] or ""
        return Candidate(self.name, path, target, details)

    def from_folders(self) -> Iterator[Candidate | Reject]:
        if unknown := set(self.source.filters) - {"path"}:
            raise CxrError(
                f"sources.{self.name}.filters: without a `table` it takes only `path`, "
                f"not {sorted(unknown)}"
            )
        shared, below = label_folders(self.films)
        # A wrapper such as "COVID" names the class only when no folder inside it does.
        if not any(self.class_of(part) for part in set().union(*below.values())):
            wrapper = [part for part in shared if self.class_of(part)][-1:]
            below = {
                film: wrapper + parts if "/" in film else parts for film, parts in below.items()
            }
        for film, folders in below.items():
            named = [folder for folder in folders if self.class_of(folder)]
            if len({self.class_of(folder) for folder in named}) > 1:
                yield Reject(self.name, film, f"folders name two classes: {' and '.join(named)}")
            else:
                yield self.entry(film, next(iter(named + folders), ""), {})

    def from_table(self, table: str) -> Iterator[Candidate | Reject]:
        columns = self.source.columns
        wanted = [column for column in dict(columns).values() if column]
        wanted += [column for column in self.source.filters if column != "path"]
        index = _FileIndex(self.films)
        claims: dict[str, list[Candidate | Reject]] = defaultdict(list)
        for number, cells in read_sheet(self._find_table(table), wanted):
            written = cells[columns.file]
            files = index.find(written)
            if len(files) == 1:
                claims[files[0]].append(self.entry(files[0], cells[columns.label], cells))
                continue
            entry = self.entry(written or f"{table}, row {number}", cells[columns.label], cells)
            reason = f"file name is ambiguous: {len(files)} files" if files else "file not found"
            yield entry.rejected(reason, True) if isinstance(entry, Candidate) else entry
        for film in self.films:
            yield from self._settle(film, claims[film])

    def _settle(self, film: str, claims: list[Candidate | Reject]) -> Iterator[Candidate | Reject]:
        """One candidate at most for a file, however many rows name it."""
        accepted = [claim for claim in claims if isinstance(claim, Candidate)]
        yield from (claim for claim in claims if isinstance(claim, Reject))
        if not claims:
            yield Reject(self.name, film, "not in the table")
        elif len({claim.label for claim in accepted}) > 1:
            yield from (claim.rejected("rows give it different labels") for claim in accepted)
        else:
            yield from accepted[:1]
            yield from (claim.rejected("repeated row") for claim in accepted[1:])

    def _find_table(self, table: str) -> Path:
        files = [path for path in self.reasons if not is_system_file(path)]
        found = [path for path in files if path == table] or [
            path for path in files if f"/{_file_key(path)}".endswith(f"/{_file_key(table)}")
        ]
        if len(found) != 1:
            tables = found or [path for path in files if path.lower().endswith((".csv", ".xlsx"))]
            raise CxrError(
                f"sources.{self.name}.table: takes one of the source's tables, {tables[:10]}, "
                f"not {table!r}"
            )
        return self.root / found[0]
