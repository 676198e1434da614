"""One candidate at most for a film, however many of a table's rows name it."""

from collections.abc import Iterator
from dataclasses import replace

from cxr_ray.data.candidates import Candidate, Reject
from cxr_ray.data.details import first_value, patient_id
from cxr_ray.data.labels import UNMAPPED, LabelMap, denies, is_negative
from cxr_ray.sources.own_test import TEST

Claim = tuple[str, Candidate | Reject]  # a row's label as written, and what came of the row


def settle(claims: list[Claim], labels: LabelMap) -> Iterator[Candidate | Reject]:
    accepted = [entry for _, entry in claims if isinstance(entry, Candidate)]
    yield from (entry for _, entry in claims if isinstance(entry, Reject))
    if len(claims) == 1 or not accepted:
        yield from accepted
        return
    counted = [
        written
        for written, entry in claims
        if isinstance(entry, Candidate) or entry.reason.startswith(UNMAPPED)
    ]
    label = _agreed_label(counted, labels)
    patients = {patient_id(entry.details["patient"]) for entry in accepted} - {None}
    if not label or len(patients) > 1:
        reason = f"rows give it different {'patients' if label else 'labels'}"
        yield from (entry.rejected(reason) for entry in accepted)
        return
    first = next((entry for entry in accepted if entry.own_subset == TEST), accepted[0])
    details = {
        key: next(filter(first_value, (entry.details[key] for entry in accepted)), "")
        for key in first.details
    }
    yield replace(first, label=label, details=details)
    yield from (entry.rejected("repeated row") for entry in accepted[1:])


def _agreed_label(written: list[str], labels: LabelMap) -> str | None:
    """A film with a finding may have others that `labels` does not name. A healthy one may not."""
    findings = list(filter(labels.names_a_finding, written))
    if any(denies(label, finding) for label in written for finding in findings):
        return None
    classes = {
        labels.class_of(label)
        for label in written
        if not findings or labels.named(label) or (is_negative(label) and not labels.rest)
    }
    return classes.pop() if len(classes) == 1 else None
