"""What `init --data` makes of a folder: its classes, the positive one, and its patients.

Class names go into git and into the report. So a folder becomes a class only where there is a
sign that it is one, and not a patient.
"""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from cxr_ray.data.labels import is_label_word, is_negative, words
from cxr_ray.data.patients import find_pattern, patient_in
from cxr_ray.errors import CxrError
from cxr_ray.runtime.progress import printable
from cxr_ray.sources import own_test
from cxr_ray.sources.files import label_folders, list_files, why_not_a_film
from cxr_ray.sources.sheet import normal

_MOST_CLASSES = 30
_FILMS_OF_A_CLASS = 20  # few patients have so many
_QUALIFIERS = re.compile(
    r"lungs?|chest|cxr|x|rays?|xrays?|films?|images?|cases|patients|class|label|grade|stage|type"
    r"|mild|moderate|severe|a?typical|indeterminate|active|latent|acute|chronic|other|and|or|with"
    r"|pulmonary|frontal|lateral|\d"
)
_SOMEONE = re.compile(r"patient|pat|pt|p|case|subject|subj?|person|id|mrn|\d\d+")


def settings_for(data: Path, positive: str | None, wanted: list[str]) -> dict[str, Any]:
    if not data.is_dir():
        raise CxrError(f"--data takes a folder with one folder a class, and {data} is a file")
    films = [path for path in list_files(data) if not why_not_a_film(path)]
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
    levels: list[Counter[str]] = []
    spelling: dict[str, str] = {}
    for folders in label_folders(films)[1].values():
        levels += [Counter() for _ in folders[len(levels) :]]
        for level, folder in zip(levels, folders, strict=False):
            level[normal(folder)] += 1
            spelling[normal(folder)] = folder.strip()
    levels = [Counter({spelling[key]: size for key, size in own.items()}) for own in levels]
    levels = [level for level in levels if len(level) > 1]
    for name in [*wanted, *filter(None, [positive])]:
        if normal(name) not in spelling:
            raise CxrError(f"there is no folder of films named {name!r}. {_candidates(levels)}")
    if wanted:
        return [spelling[normal(name)] for name in wanted]

    def is_sure(name: str) -> bool:
        return normal(name) == normal(positive or "") or not _unknown_words(name)

    def has_sure_name(level: Counter[str]) -> bool:
        numbered = all(name.isdigit() for name in level)  # 1, 2, 3 ... are patients
        named = [name for name in level if is_sure(name) and not name.isdigit()]
        return bool(named) or (numbered and "0" in level and len(level) <= 5) or positive in level

    anchored = next(filter(has_sure_name, levels), None)
    level = anchored or next(iter(levels), Counter())
    if len(level) == 2 and (positive or not anchored):
        return list(level)  # the user has named one of them, or is about to be asked

    def is_likely(name: str) -> bool:
        unknown = _unknown_words(name)
        large = level[name] >= _FILMS_OF_A_CLASS or len(level) == 2
        alone = len(unknown) == 1 and not _SOMEONE.fullmatch(unknown[0])
        return large and alone and (bool(anchored) or len(level) <= 5)

    classes = [name for name in level if (anchored and is_sure(name)) or is_likely(name)]
    if not 2 <= len(classes) <= _MOST_CLASSES or not (anchored or len(classes) == len(level)):
        raise CxrError(
            "--data takes one folder a class, for two or more, and no such folders were found. "
            f"{_candidates(levels)} --classes names the class folders. "
            "If the labels are in a table, describe it in params.yaml."
        )
    if others := [name for name in level if name not in classes]:
        _say(f"Not taken for classes, unless you name them with --classes: {others[:10]}")
    return classes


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


def _unknown_words(name: str) -> list[str]:
    own = words(name)
    unknown = [word for word in own if not (is_label_word(word) or _QUALIFIERS.fullmatch(word))]
    return unknown if own else [name]


def _candidates(levels: list[Counter[str]]) -> str:
    if not levels:
        return "The films do not lie in different folders."
    return f"There are {len(levels[0]):,} folders, such as {sorted(levels[0])[:5]}."


def _say(line: str) -> None:
    print(printable(line))
