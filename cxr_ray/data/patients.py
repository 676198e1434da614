"""Finds patients in paths: by a source's pattern, or by the layouts that are well known."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import median

from cxr_ray.data.labels import is_label_word, words
from cxr_ray.sources.files import is_structure

AUTO = "auto"
_WELL_KNOWN = (
    r"(?<!\d)(000\d{5})_\d{3}(?!\d)",  # NIH
    r"(p\d{8})[/_]s\d{8}",  # MIMIC
    r"(?i:(patient[ _-]?\d+))",  # CheXpert
    r"(person\d+)_(?:virus|bacteria)",  # Kermany, on Kaggle
    r"((?:NORMAL2-)?IM-\d{4})-\d{4}[^/]*\.(?:jpe?g|png)",
    r"(?:NORMAL|VIRUS|BACTERIA)-(\d+)-\d{4}\.",  # Kermany, on Mendeley
)
# Nobody has this many films, nor a set this few patients: such folders sort films another way.
_MOST_FILMS, _FEWEST_FOLDERS = 50, 4
_SORTING_WORDS = {"batch", "part", "set", "fold", "site", "hospital", "source", "pa", "ap"}
_DATE = r"(?:19|20)\d\d(?:[._-]?[01]\d(?:[._-]?[0-3]\d)?)?|\d\d[._-]\d\d[._-](?:19|20)\d\d"
_VISIT = rf"(?i:{_DATE}|(?:day|week|visit|study|series|exam)[ _-]?\d+)"


def patient_in(path: str, pattern: str) -> str:
    """The first group that took part. A pattern with no slash is tried on the file's name first."""
    has_slash = "/" in re.sub(r"\[\^[^]]*\]", "", pattern)  # [^/] asks for none
    for text in [path] if has_slash else [path.rpartition("/")[2], path]:
        if found := re.search(pattern, text):
            return next(filter(None, found.groups() or [found[0]]), "")
    return ""


def find_pattern(films: Sequence[str], class_folders: Collection[str]) -> str | None:
    """It names no patient, so it is safe to commit."""
    known = "|".join(own for own in _WELL_KNOWN if _tells_apart(own, films))
    others = [film for film in films if not (known and patient_in(film, known))]
    folders = _folder_pattern(others, class_folders) if class_folders else None
    return f"^.*?(?:{known})|{folders}" if known and folders else known or folders


def _tells_apart(pattern: str, films: Sequence[str]) -> bool:
    """Some viewers export every patient's first film as IM-0001-0001."""
    ids = Counter(patient_in(film, pattern) for film in films)
    del ids[""]
    names = {film.rpartition("/")[2] for film in films if patient_in(film, pattern)}
    return bool(ids) and ("IM-" not in pattern or 2 * len(names) > ids.total())


def _folder_pattern(films: Sequence[str], class_folders: Collection[str]) -> str | None:
    """A folder for each patient lies some way below the class's folder, or above it."""
    classes = f"(?i:{'|'.join(sorted(map(re.escape, class_folders)))})"
    gaps = ["", "[^/]+/", "[^/]+/[^/]+/"]
    # The second of each pair passes over what some films have: images/, a date, a visit's number.
    names = ["([^/]+)/", rf"([^/]+?)(?:[ _-]+{_VISIT})?/"]
    skips = ["", f"(?:(?:(?i:images?)|{_VISIT})/)*+"]
    above = [[f"{name}{gap}{classes}/" for name in names] for gap in gaps]
    below = [
        [f"(?:^|/){classes}/{skip}{gap}{name}" for skip, name in zip(skips, names, strict=True)]
        for gap in gaps
    ]
    # From the outside in: the folders within a patient's are visits.
    for plain, careful in [*above[::-1], *below]:
        found = [patient_in(film, careful) for film in films]
        sizes = Counter(filter(None, found))
        people = [count for name, count in sizes.items() if not _sorts_films(name)]
        if len(people) >= max(_FEWEST_FOLDERS, len(sizes) / 2) and median(people) <= _MOST_FILMS:
            return plain if found == [patient_in(film, plain) for film in films] else careful
    return None


def _sorts_films(folder: str) -> bool:
    own = words(folder)
    is_numbered = re.search(r"\d{3}", folder)  # PA000123 is a patient
    return bool(
        is_structure(folder)
        or re.fullmatch(_VISIT, folder)
        or (_SORTING_WORDS.intersection(own) and not (is_numbered and own[0] in ("pa", "ap")))
        or (not folder.isdigit() and all(map(is_label_word, own)))
    )
