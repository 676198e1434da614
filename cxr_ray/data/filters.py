"""Leaves out what a source's `filters` refuse, and what is marked as no frontal X-ray."""

import re
from collections.abc import Mapping
from functools import cache

from cxr_ray.config.sources import Source
from cxr_ray.data.details import FRONTAL, LATERAL, LYING, SLICES
from cxr_ray.data.labels import matches, words
from cxr_ray.sources.sheet import field_name

# Table columns and DICOM fields that say how a film was taken, as `field_name` spells them.
_VIEWS = {"view", "viewposition", "projection", "frontallateral"}
_MODALITY = "modality"
MARKS = {*_VIEWS, _MODALITY}

_CT = {"ct", "hrct", "cta", "ctpa", "tomography"}
_OTHER_MODALITIES = {"mr", "mri", "us", "ultrasound", "pt", "pet", "nm", "mg", "xa"}
_SEVERAL_VIEWS = re.compile(r"[+&/]|\b(and|und|et|with|2 ?v(iews?)?)\b", re.IGNORECASE)
_CHEXPERT_LATERAL = re.compile(r"view\d+_lateral\.\w+$")

Fields = Mapping[str, str]  # by `field_name`


@cache
def is_header_field(name: str) -> bool:
    from pydicom.datadict import keyword_dict

    return field_name(name) in {"view", "sex", *map(str.lower, keyword_dict)}


def why_left_out(
    source: Source, path: str, label: str | None, row: Fields, header: Fields | None = None
) -> str | None:
    """Until the film is opened there is no `header`, and filters on its fields wait."""
    for name, kept in source.filters.items():
        key = field_name(name)
        if name == "path":
            if not any(matches(path, pattern, prose=False) for pattern in kept):
                return "filtered out: path"
        elif key in row or header is not None:
            value = row.get(key, (header or {}).get(key, ""))
            if not any(matches(value, pattern) for pattern in kept):
                return f"filtered out: {name} is {value!r}"
    # A class of laterals or of CT asks for them.
    if not source.frontal_only or {*words(label or "")} & {"lateral", *_CT}:
        return None
    # The table has been asked already. It still speaks where the header is silent.
    return _why_not_frontal(source, path, {**row, **{k: v for k, v in (header or {}).items() if v}})


def _why_not_frontal(source: Source, path: str, fields: Fields) -> str | None:
    """A filter on the view or the modality has the last word on it."""
    view_fields = _VIEWS | {field_name(source.columns.view or "view")}
    filtered = set(map(field_name, source.filters))
    is_asked = bool(filtered & view_fields)
    said = [set(words(fields.get(name, ""))) for name in view_fields]
    views = set().union(*said)
    if _MODALITY not in filtered:
        modality = set(words(fields.get(_MODALITY, "")))
        if modality & _CT or (views & SLICES and not is_asked):
            return "not a frontal X-ray: CT"
        if modality & _OTHER_MODALITIES:
            return "not a frontal X-ray: another modality"
    if not views & (LATERAL | FRONTAL):  # many machines leave ViewPosition empty
        series = fields.get("seriesdescription", "")
        views = set() if _SEVERAL_VIEWS.search(series) else set(words(series)) - {"l"}
        # A lateral's rows run to the patient's front or back.
        sideways = fields.get("patientorientation", "")[:2] in ("A\\", "P\\")
        said = [views | ({"lateral"} if sideways or _CHEXPERT_LATERAL.search(path) else set())]
    if any(own & LATERAL and not own & (FRONTAL | LYING) for own in said) and not is_asked:
        return "not a frontal X-ray: lateral"
    return None
