"""The section `sources`."""

import re
from typing import Annotated

from pydantic import AfterValidator

from cxr_ray.config.fields import (
    Cell,
    Count,
    Section,
    Sha256,
    Text,
    setting,
)


def _patient_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"takes a regular expression ({error})") from None
    return pattern


class Columns(Section):
    file: Text = setting("file", "File name or path, with or without its extension")
    label: Text = setting("label", "The finding")
    patient: Text | None = setting(None, "Patient id")
    view: Text | None = setting(None, "View; scores are broken down by it")
    sex: Text | None = setting(None, "Sex; likewise")
    age: Text | None = setting(None, "Age; likewise")
    split: Text | None = setting(None, "train, val or test; null finds a column named like `split`")


class Source(Section):
    url: Text = setting(
        ...,
        "A folder, zip or tar; https://; s3://; git+URL@COMMIT; kaggle://OWNER/NAME/versions/N;\n"
        "or `sample`, the built-in synthetic phantoms",
    )
    checksum: Sha256 | None = setting(None, "SHA-256 of the download; null pins the first one")
    external: bool = setting(False, "true: scored, never trained on")
    table: Text | None = setting(None, "CSV or xlsx in the source; null: one folder a class")
    columns: Columns = setting(Columns(), "The table's column names")
    labels: dict[Cell, str] = setting(
        {}, "Label: class, where the names differ. * is a wildcard; a bare * takes the rest"
    )
    filters: dict[str, list[Cell]] = setting(
        {}, "Column or DICOM field: [values to keep]. `path` is the file"
    )
    frontal_only: bool = setting(True, "Leave out what the table or header marks as lateral or CT")
    own_test: bool = setting(True, "Keep the source's own test set; false splits its films anew")
    test_list: Text | None = setting(
        None, "File in the source that lists its test films; null finds one like test_list.txt"
    )
    caps: dict[str, Count] = setting({}, "Class: most films to take")
    patient_pattern: Annotated[str, AfterValidator(_patient_pattern)] | None = setting(
        "auto",
        "Regular expression on the film's path, whose first group is the patient;\n"
        "auto for the well-known layouts; null for none",
    )
    patient_header: bool = setting(True, "Failing a column or pattern, use DICOM's PatientID")
    patient_prefix: str = setting("", "Keeps these ids apart from equal ids in other sources")
