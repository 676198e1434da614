"""What a DICOM header says: its short elements, and whether the object is a film at all."""

import math
import re
from collections.abc import MutableSequence
from contextlib import suppress

from pydicom import Dataset
from pydicom.datadict import keyword_for_tag
from pydicom.uid import UID
from pydicom.valuerep import BYTES_VR

from cxr_ray.errors import NotAFilm

_LONGEST = 256
# What it is called, the names of its SOP classes, and its modalities.
_OTHER_OBJECTS = (
    ("a DICOM directory", "Directory", ""),
    ("a key object selection", "Key Object", "KO"),
    ("a structured report", r"\bSR\b|Report", "SR"),
    ("a presentation state", "Presentation State", "PR"),
    ("an encapsulated document", "Encapsulated", "DOC M3D"),
    ("a segmentation", "Segmentation", "SEG"),
    ("a waveform", "Waveform", "ECG EPS HD AU RESP EEG EMG EOG"),
    ("a radiotherapy object", r"\bRT\b", "RTIMAGE RTDOSE RTSTRUCT RTPLAN RTRECORD"),
    ("a DICOM object that is no image", "^(?!.*Image).*Storage", "REG FID RWV PLAN"),
)
_DOSE_SCREEN = re.compile(
    r"dose[ _-]?(report|record|info|summary|sheet|screen)|^(patient|exam) protocol$", re.IGNORECASE
)


def read_tags(dataset: Dataset) -> dict[str, str]:
    tags = {}
    for tag in list(dataset.keys()):
        with suppress(Exception):  # a malformed element is left out
            if keyword := keyword_for_tag(tag):
                if getattr(dataset.get_item(tag), "length", 0) > _LONGEST:
                    continue
                element = dataset[tag]
                if element.VR == "SQ" or element.VR in BYTES_VR or isinstance(element.value, bytes):
                    continue
                value = "" if element.is_empty else element.value
                parts = value if isinstance(value, MutableSequence) else [value]
                tags[keyword] = "\\".join(map(str, parts))
    return tags


def numbers(tags: dict[str, str], keyword: str) -> list[float]:
    """An element's values, or none if it is absent or malformed."""
    try:
        values = [float(part) for part in tags[keyword].split("\\")]
    except (KeyError, ValueError):
        return []
    return values if all(map(math.isfinite, values)) else []


def number(tags: dict[str, str], keyword: str, default: float) -> float:
    return next(iter(numbers(tags, keyword)), default)


def details(dataset: Dataset, tags: dict[str, str]) -> dict[str, str]:
    view = tags.get("ViewPosition", "")
    with suppress(Exception):
        view = view or str(dataset.ViewCodeSequence[0].CodeMeaning or "")
    return {
        "patient": tags.get("PatientID", ""),
        "view": view,
        "sex": tags.get("PatientSex", ""),
        "age": tags.get("PatientAge", ""),
    }


def check_is_film(dataset: Dataset, tags: dict[str, str]) -> None:
    kind = UID(tags.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or "")
    for phrase, classes, modalities in _OTHER_OBJECTS:
        if re.search(classes, kind.name) or tags.get("Modality") in modalities.split():
            raise NotAFilm(f"not a film: {phrase}")
    if kind and kind.is_private and "Modality" in tags and "Rows" not in dataset:
        raise NotAFilm("not a film: a maker's private object")
    if any(_DOSE_SCREEN.search(tags.get(key, "")) for key in ("SeriesDescription", "ImageType")):
        raise NotAFilm("not a film: a dose report")
