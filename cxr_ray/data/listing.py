"""Turns a source's raw copy into labelled candidates, and rejects with a reason for the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cxr_ray.config.sources import Source
from cxr_ray.data import patients
from cxr_ray.data.candidates import Candidate, Reject
from cxr_ray.data.details import first_value
from cxr_ray.data.filters import MARKS, is_header_field, why_left_out
from cxr_ray.data.labels import UNMAPPED, LabelMap, denies
from cxr_ray.data.repeated_rows import Claim, settle
from cxr_ray.errors import CxrError
from cxr_ray.sources import own_test
from cxr_ray.sources.file_index import FileIndex, file_key
from cxr_ray.sources.files import (
    DEAD_LINK,
    is_system_file,
    label_folders,
    why_not_films,
)
from cxr_ray.sources.sheet import field_name, read_sheet

_DETAILS = ("patient", "view", "sex", "age")


def list_source(
    name: str, source: Source, root: Path, classes: list[str]
) -> tuple[list[Candidate], list[Reject]]:
    lister = _Lister(name, source, root, classes)
    entries = list(lister.from_table(source.table) if source.table else lister.from_folders())
    for line in lister.labels.account(lister.seen):
        print(line)
    films = [entry for entry in entries if isinstance(entry, Candidate)]
    rejects = lister.not_films + [entry for entry in entries if isinstance(entry, Reject)]
    return lister.with_own_test(lister.with_patients(films)), rejects


class _Lister:
    def __init__(self, name: str, source: Source, root: Path, classes: list[str]) -> None:
        self.name, self.source, self.root = name, source, root
        self.labels = LabelMap(name, classes, source.labels)
        self.seen: Counter[str] = Counter()
        self.reasons = why_not_films(root)
        self.films = [path for path, reason in self.reasons.items() if not reason]
        self.not_films = [
            Reject(name, path.removesuffix(DEAD_LINK), why, path.endswith(DEAD_LINK))
            for path, why in self.reasons.items()
            if why
        ]

    def entry(self, path: str, label: str, cells: dict[str, str]) -> Candidate | Reject:
        columns, target = self.source.columns, self.labels.class_of(label)
        details = {key: cells.get(getattr(columns, key), "") for key in _DETAILS}
        fields = {field_name(column): value for column, value in cells.items()}
        if reason := why_left_out(self.source, path, target, fields):
            return Reject(self.name, path, reason)
        self.seen[label] += 1
        if not target:
            reason = f"{UNMAPPED}: {label}" if label else "no label"
            return Reject(self.name, path, reason)
        return Candidate(self.name, path, target, details, fields, self._subset_in(cells, fields))

    def from_folders(self) -> Iterator[Candidate | Reject]:
        filters = self.source.filters
        if unknown := [key for key in filters if key != "path" and not is_header_field(key)]:
            raise CxrError(
                f"sources.{self.name}.filters: without a `table` it takes `path` and DICOM fields "
                f"such as ViewPosition, not {unknown}"
            )
        class_of = self.labels.named
        shared, below = label_folders(self.films)
        # A wrapper such as "COVID" names the class only when no folder inside it does.
        if not any(class_of(part) for part in set().union(*below.values())):
            wrapper = [part for part in shared if class_of(part)][-1:]
            below = {
                film: wrapper + parts if "/" in film else parts for film, parts in below.items()
            }
        for film, folders in below.items():
            named = [folder for folder in folders if class_of(folder)]
            if len({class_of(folder) for folder in named}) > 1:
                yield Reject(self.name, film, f"folders name two classes: {' and '.join(named)}")
            else:
                label = next(iter(named + folders), "")
                # COVID/negative/ holds no COVID.
                within = folders[folders.index(label) + 1 :] if named else []
                denials = [own for own in within if own not in named and denies(own, label)]
                yield self.entry(film, next(iter(denials), label), {})

    def from_table(self, table: str) -> Iterator[Candidate | Reject]:
        columns, filters = self.source.columns, set(self.source.filters) - {"path"}
        wanted = [column for column in dict(columns).values() if column]
        wanted += [column for column in sorted(filters) if not is_header_field(column)]
        optional = {*MARKS, *own_test.COLUMNS, *map(field_name, filters)}
        index = FileIndex(self.films)
        claims: dict[str, list[Claim]] = defaultdict(list)
        sheet = self._find_file("table", table)
        for number, cells in read_sheet(sheet, wanted, optional):
            written, label = cells[columns.file], cells[columns.label]
            meant = index.find(written)
            if len(meant) == 1:
                for film in meant[0]:
                    claims[film].append((label, self.entry(film, label, cells)))
                continue
            entry = self.entry(written or f"{table}, row {number}", label, cells)
            reason = f"file name is ambiguous: {len(meant)} files" if meant else "file not found"
            yield entry.rejected(reason, True) if isinstance(entry, Candidate) else entry
        for film in self.films:
            yield from settle(claims[film], self.labels)
            if not claims[film]:
                yield Reject(self.name, film, "not in the table")

    def with_patients(self, films: list[Candidate]) -> list[Candidate]:
        pattern = self.source.patient_pattern
        if pattern == patients.AUTO:
            named = [] if self.source.table else list(filter(self.labels.class_of, self.seen))
            listed = self.source.columns.patient
            pattern = None if listed else patients.find_pattern(self.films, named)
        elif pattern and films and not any(patients.patient_in(f, pattern) for f in self.films):
            raise CxrError(
                f"sources.{self.name}.patient_pattern: '{pattern}' matches none of the source's "
                f"paths, such as {films[0].path!r}. Mend it, or set it to null."
            )
        for film in films:
            if pattern and not first_value(film.details["patient"]):
                film.details["patient"] = patients.patient_in(film.path, pattern)
        return films

    def with_own_test(self, films: list[Candidate]) -> list[Candidate]:
        if self.source.external or not self.source.own_test:
            return [replace(film, own_subset=None) for film in films]
        listed = self._listed_for_test()
        subsets = [
            own_test.TEST
            if film.path in listed
            else film.own_subset or own_test.subset_of_folder(film.path)
            for film in films
        ]
        rest = own_test.TRAIN if own_test.TEST in subsets else None
        return [replace(f, own_subset=own or rest) for f, own in zip(films, subsets, strict=True)]

    def _subset_in(self, cells: dict[str, str], fields: dict[str, str]) -> str | None:
        if not (column := self.source.columns.split):
            named = (own_test.subset_named(fields.get(key, "")) for key in own_test.COLUMNS)
            return next(filter(None, named), None)
        if not (subset := own_test.subset_named(cells[column])) and cells[column]:
            raise CxrError(
                f"sources.{self.name}.columns.split: takes a column of train, val and test, "
                f"and {column!r} holds {cells[column]!r}"
            )
        return subset

    def _listed_for_test(self) -> set[str]:
        found = filter(own_test.LIST.fullmatch, self.reasons)
        lists = [self.root / path for path in found if not is_system_file(path)]
        if self.source.test_list:
            lists = [self._find_file("test_list", self.source.test_list)]
        listed = own_test.listed_films(lists, self.films)
        if lists and not listed:
            raise CxrError(
                f"source {self.name}: {lists[0].name} names none of its films. Set `test_list` to "
                "the list of its test films, or `own_test` to false."
            )
        return listed

    def _find_file(self, key: str, name: str) -> Path:
        files = [path for path in self.reasons if not is_system_file(path)]
        found = [path for path in files if path == name] or [
            path for path in files if f"/{file_key(path)}".endswith(f"/{file_key(name)}")
        ]
        if len(found) != 1:
            ends = (".csv", ".csv.gz", ".xlsx") if key == "table" else (".txt", ".csv")
            others = found or [path for path in files if path.lower().endswith(ends)]
            raise CxrError(
                f"sources.{self.name}.{key}: takes one of the source's files, {others[:10]}, "
                f"not {name!r}"
            )
        return self.root / found[0]
