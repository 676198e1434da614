"""What each of a source's files and rows becomes: a candidate for the manifest, or a reject."""

import hashlib
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple


class Reject(NamedTuple):
    source: str
    path: str
    reason: str  # a fixed cause; the user's own text comes only after a colon
    unreadable: bool = False  # counts toward prepare.max_unreadable


@dataclass(frozen=True)
class Candidate:
    source: str
    path: str
    label: str
    details: dict[str, str] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)  # its row's cells, by `field_name`
    own_subset: str | None = None

    @property
    def image_id(self) -> str:
        name = unicodedata.normalize("NFC", f"{self.source}/{self.path}")
        return hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:16]

    def rejected(self, reason: str, unreadable: bool = False) -> Reject:
        return Reject(self.source, self.path, reason, unreadable)
