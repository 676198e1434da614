"""Decides which decoded films are used, and which of them must stay together."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from cxr_ray.config.schema import Params
from cxr_ray.sources.own_test import TEST

Row = dict[str, Any]
EXTERNAL_OVERLAP = "external film left out"
TEST_OVERLAP = "training film left out"


def draw_order(seed: int, image_id: str) -> bytes:
    """A seeded rank of its own for each film: adding files does not reshuffle the others."""
    return hashlib.sha256(f"{seed}/{image_id}".encode()).digest()


def over_the_cap(cap: int, label: str) -> str:
    return f"over the cap: {cap} {label}"


def assign_groups(rows: Sequence[Row]) -> None:
    """Gives films one `group_id` when a patient or a twin connects them."""
    groups = DisjointSet(row["image_id"] for row in rows)
    for column in ("patient_id", "header_patient", "twin_id"):
        first: dict[str, str] = {}
        for row in rows:
            if row[column] is not None:
                groups.merge(row["image_id"], first.setdefault(row[column], row["image_id"]))
    names: dict[str, str] = {}
    for row in rows:
        row["group_id"] = names.setdefault(groups[row["image_id"]], row["image_id"])


def choose(rows: Sequence[Row], params: Params) -> dict[str, str]:
    """The reason for each film that is left out, by image id. Sets `group_id` on the rest."""
    dropped: dict[str, str] = {}
    ranked = sorted(rows, key=lambda row: draw_order(params.prepare.seed, row["image_id"]))

    def remaining(*sides: str) -> list[Row]:
        return [row for row in ranked if row["image_id"] not in dropped and _side(row) in sides]

    def drop(films: Iterable[Row], reason: str) -> None:
        dropped.update((row["image_id"], reason) for row in films)

    def drop_overlap(side: str, others: list[Row], reason: str) -> None:
        groups = {row["group_id"] for row in others}
        drop((row for row in remaining(side) if row["group_id"] in groups), reason)

    _forget_placeholders(rows)
    assign_groups([row for row in rows if not row["external"]])
    drop_overlap(
        "rest", remaining(TEST), f"{TEST_OVERLAP}: it has a twin or a patient in the own test set"
    )
    # Each side is judged alone: a held-out label never decides what is trained on.
    for side in ("rest", TEST, "external"):
        drop(_conflicting(remaining(side)), "twins have different labels")
    for name, source in params.sources.items():
        own = [row for row in remaining("rest", "external") if row["source"] == name]
        for label, cap in source.caps.items():
            drop([row for row in own if row["label"] == label][cap:], over_the_cap(cap, label))
    if params.prepare.balance and (sizes := Counter(row["label"] for row in remaining("rest"))):
        for label in sizes:
            films = [row for row in remaining("rest") if row["label"] == label]
            drop(films[min(sizes.values()) :], "undersampled to balance")

    assign_groups(rows)
    drop_overlap(
        "external",
        remaining("rest", TEST),
        f"{EXTERNAL_OVERLAP}: it has a twin or a patient in the training data",
    )
    # Again without the external films, so that they have no say in the split.
    for external in (False, True):
        assign_groups([row for row in rows if row["external"] == external])
    return dropped


def _side(row: Row) -> str:
    return "external" if row["external"] else TEST if row["own_subset"] == TEST else "rest"


def _forget_placeholders(rows: Sequence[Row]) -> None:
    """A header's id that spans most of the paths' patients is one that an anonymiser left."""
    patients = defaultdict(set)
    for row in rows:
        patients[row["header_patient"]].add(row["patient_id"])
    everyone = len({row["patient_id"] for row in rows})
    for row in rows:
        if len(patients[row["header_patient"]]) > max(2, everyone / 2):
            row["header_patient"] = None


def _conflicting(rows: Sequence[Row]) -> list[Row]:
    labels = defaultdict(set)
    for row in rows:
        labels[row["twin_id"]].add(row["label"])
    return [row for row in rows if len(labels[row["twin_id"]]) > 1]
