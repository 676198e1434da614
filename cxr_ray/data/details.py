"""A film's patient id, age, sex and view, from a table's cell or a header as people write them."""

import re

from cxr_ray.data.labels import words
from cxr_ray.sources.sheet import normal

_NO_VALUE = re.compile(r"|-+|\?+|n/?a|nan|null|none|unknown|anon(ymous|ymi[sz]ed)?")
_OLDEST = 120
_YEARS = {"y": 1.0, "a": 1.0, "j": 1.0, "m": 1 / 12, "w": 1 / 52, "d": 1 / 365}
_NUMBER = r"\d+(?:[.,]\d+)?"
_SPAN = re.compile(
    rf"({_NUMBER})(?: ?(?:-|to) ?({_NUMBER}))? ?\+? ?"
    r"(y(?:ea)?r?s?|ans?|años|anni|j(?:ahre)?|m(?:o|onth|th)?s?|w(?:ee)?k?s?|d(?:ay)?s?|s?)"
)
LATERAL = {"l", "ll", "rl", "lat", "lateral", "laterale", "latl", "latr"}
FRONTAL = {"pa", "ap", "frontal", "antero", "postero", "anteroposterior", "posteroanterior"}
# Decubitus films are frontal, though their name has "lateral" in it.
LYING = {"decubitus", "decub"}
SLICES = {"axial", "coronal", "sagittal"}
_VIEW_WORDS = LATERAL | FRONTAL | LYING | SLICES | {
    "anterior", "posterior", "left", "right", "supine", "erect", "upright", "semi", "sitting",
    "standing", "portable", "mobile", "bedside", "horizontal", "lordotic", "oblique", "rld", "lld",
    "lao", "rao", "lpo", "rpo", "chest",
}  # fmt: skip
_SEXES = {"male": "M", "man": "M", "female": "F", "woman": "F"}


def first_value(*texts: str) -> str | None:
    return next((value for value in map(normal, texts) if not _NO_VALUE.fullmatch(value)), None)


def patient_id(text: str) -> str | None:
    """A column of numbers with a blank in it is often saved as 12.0."""
    return first_value(re.sub(r"^(\d+)\.0$", r"\1", text))


def years(text: str | None) -> float | None:
    """`006M`, `70 yrs`, `90+`, `1y 6m`, or the middle of `60-69`. Nobody is 411."""
    text = re.sub(r"^(age:?|[<>≥≤~]=?) ?|[ -]?(old|y[./]?o\.?|\+|\.)$", "", text or "")
    text = re.sub(r"-(?=[a-z])", " ", text)
    parts = [_SPAN.fullmatch(part) for part in re.split(r"(?<=[a-z])(?<! to),? ?(?=\d)", text)]
    total = 0.0
    for part in parts:
        if not part:
            return None
        ends = [float(end.replace(",", ".")) for end in (part[1], part[2] or part[1])]
        total += sum(ends) / 2 * _YEARS.get(part[3][:1], 1.0)
    return total if total <= _OLDEST else None


# These two reach metrics.json and the report, so free text, which may hold a name, is not kept.
def plain_sex(text: str | None) -> str | None:
    return text and _SEXES.get(text, text.upper() if re.fullmatch(r"\w(\.0)?", text) else "OTHER")


def plain_view(text: str | None) -> str | None:
    return text and (text.upper() if len(text) < 3 or {*words(text)} <= _VIEW_WORDS else "OTHER")
