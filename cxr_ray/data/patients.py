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
    r"((?:NORMAL2-)?IM-\d{4})-\d{4}[^/]*\.jpe?g",
    r"(?:NORMAL|VIRUS|BACTERIA)-(\d+)-\d{4}\.jpe?g",  # Kermany, on Mendeley
)
# Nobody has this many films, nor a set this few patients: such folders sort films another way.
_MOST_FILMS, _FEWEST_FOLDERS = 50, 4
_SORTING_WORDS = {"batch", "part", "set", "fold", "site", "hospital", "source", "pa", "ap"}


def patient_in(path: str, pattern: str) -> str:
    """The first group that took part. A pattern with no slash is tried on the file's name first."""
    for text in [path] if "/" in pattern else [path.rpartition("/")[2], path]:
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
    above = [f"([^/]+)/{gap}{classes}/" for gap in gaps]
    below = [f"(?:^|/){classes}/{gap}([^/]+)/" for gap in gaps]
    # From the outside in: the folders within a patient's are visits.
    for pattern in [*above[::-1], *below]:
        sizes = Counter(patient_in(film, pattern) for film in films)
        people = [count for name, count in sizes.items() if name and not _sorts_films(name)]
        if len(people) >= _FEWEST_FOLDERS and median(people) <= _MOST_FILMS:
            return pattern
    return None


def _sorts_films(folder: str) -> bool:
    own = [word for word in words(folder) if not word.isdigit()]
    return bool(
        is_structure(folder)
        or re.fullmatch(r"20[0-3]\d", folder)
        or _SORTING_WORDS.intersection(own)
        or (own and all(map(is_label_word, own)) and own == words(folder))
    )
