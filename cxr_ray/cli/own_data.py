"""What `init --data` makes of a folder: its classes, the positive one, and its patients.

Class names go into git and into the report. So a folder becomes a class only where there is a
sign that it is one, and not a patient.
"""

import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from cxr_ray.data.labels import is_label_word, is_negative, words
from cxr_ray.data.patients import find_pattern, patient_in
from cxr_ray.errors import CxrError
from cxr_ray.runtime.progress import printable
from cxr_ray.sources import own_test
from cxr_ray.sources.files import label_folders, list_films
from cxr_ray.sources.sheet import normal

_FILMS_OF_A_CLASS = 20  # a smaller folder with an unknown name is taken for a stray one
_GENERIC = re.compile(
    r"lungs?|chest|cxr|x|rays?|xrays?|films?|images?|cases|patients|and|or|with|pulmonary|heart|\d"
)
_CLASS_WORD = re.compile(
    r"class|label|grade|stage|type|mild|moderate|severe|a?typical|indeterminate|active|latent"
    r"|acute|chronic|others?|frontal|lateral"
)


def settings_for(data: Path, positive: str | None, wanted: list[str]) -> dict[str, Any]:
    if not data.is_dir():
        raise CxrError(f"--data takes a folder with one folder a class, and {data} is a file")
    films = list_films(data)
    classes = _in_order(_classes(films, positive, wanted), positive)
    _say(f"Classes: {classes}" + (f"; {classes[-1]!r} is positive." if len(classes) == 2 else ""))

    pattern = find_pattern(films, classes)
    if pattern:
        ids = [own for film in films if (own := patient_in(film, pattern))]
        _say(f"Patients: {len(set(ids)):,}, in the paths of {len(ids):,} of {len(films):,} films.")
    else:
        _say("Patients: none found in the paths. Set patient_pattern if they are there.")
    if tested := sum(own_test.subset_of_folder(film) == own_test.TEST for film in films):
        _say(f"Test set: the {tested:,} films in your own test folder.")
    source = {"url": str(data), "patient_pattern": pattern}
    return {"classes": classes, "sources": {"data": source}}


def _classes(films: list[str], positive: str | None, wanted: list[str]) -> list[str]:
    paths = Counter(tuple(map(normal, own)) for own in label_folders(films)[1].values())
    spelling = {normal(part): part.strip() for film in films for part in film.split("/")[:-1]}
    level = _class_level(paths, normal(positive or ""), spelling)
    found = sorted(spelling[key] for key in level)
    for name in [*wanted, *filter(None, [positive])]:
        if normal(name) not in spelling:
            raise CxrError(f"there is no folder of films named {name!r}. {_candidates(found)}")
    if wanted:
        return [spelling[normal(name)] for name in wanted]

    sure = [
        name for name in found if _is_class_name(name) or normal(name) == normal(positive or "")
    ]
    others = [name for name in found if name not in sure]
    # Of two, the user has named one or is about to be asked; or the other goes with "Normal".
    if len(found) == 2 and (positive or len(sure) != 1 or others[0].isalpha()):
        return found
    if all(name.isdigit() for name in found) and "0" in found and 1 < len(found) <= 5:
        return found
    if len(sure) < 2 or any(level[normal(name)] >= _FILMS_OF_A_CLASS for name in others):
        raise CxrError(
            "--data takes one folder a class, for two or more, and the names do not show which "
            f"are classes. {_candidates(found)} Name the classes with --classes. If the labels "
            "are in a table, describe it in params.yaml."
        )
    if others:
        _say(f"Not taken for classes, unless you name them with --classes: {others[:10]}")
    return sure


def _class_level(
    paths: Counter[tuple[str, ...]], positive: str, spelling: dict[str, str]
) -> Counter[str]:
    """The films in each folder that is named like a class, or lies beside one that is."""
    parents = set()
    for path in paths:
        named = (
            at for at, own in enumerate(path) if own == positive or _is_class_name(spelling[own])
        )
        parents |= {path[:at] for at in islice(named, 1)}
    level: Counter[str] = Counter()
    for path, count in paths.items():
        if depths := [at for at in range(len(path)) if path[:at] in (parents or {()})]:
            level[path[depths[-1]]] += count
    return level


def _is_class_name(name: str) -> bool:
    telling = [word for word in words(name) if not _GENERIC.fullmatch(word)]
    return bool(telling) and all(
        is_label_word(own) or _CLASS_WORD.fullmatch(own) for own in telling
    )


def _in_order(classes: list[str], positive: str | None) -> list[str]:
    """Healthy first and positive last."""
    negative = set(filter(is_negative, classes))
    others = ["".join(words(name)) for name in classes if name not in negative]
    fused = {no + other for no in ("no", "non", "not") for other in others}
    negative |= {name for name in classes if "".join(words(name)) in fused}
    if positive and normal(positive) not in map(normal, classes):
        raise CxrError(f"--positive takes one of the classes, {classes}, not {positive!r}")
    if len(classes) == 2 and not positive and len(negative) != 1:
        raise CxrError(
            f"the names {classes} do not say which class has the finding: "
            "name it with --positive CLASS"
        )
    return sorted(
        classes,
        key=lambda name: (
            normal(name) == normal(positive or ""),
            name not in negative,
            name.lower(),
        ),
    )


def _candidates(found: list[str]) -> str:
    return f"The films lie in {len(found):,} folders" + (
        f", such as {found[:10]}." if found else "."
    )


def _say(line: str) -> None:
    print(printable(line))
