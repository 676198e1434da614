"""The manifest and the split, read together."""

import hashlib

import numpy as np

from cxr_ray import paths
from cxr_ray.data import tables
from cxr_ray.errors import CxrError


def films_digest() -> str:
    """Of the split and the pixels: all that a model's predictions know of the data."""
    pixels = tables.read_arrow(paths.MANIFEST, ["pixel_sha256"]).column(0).to_pylist()
    return hashlib.sha256(paths.SPLIT.read_bytes() + "".join(pixels).encode()).hexdigest()[:16]


def load_films(classes: list[str]) -> tables.Columns:
    """The manifest and the split, which share their order, with each label as a number."""
    manifest, split = tables.read_table(paths.MANIFEST), tables.read_table(paths.SPLIT)
    if not all(np.array_equal(manifest[key], split[key]) for key in ("image_id", "label")):
        raise CxrError(f"{paths.SPLIT} is from other films: run `dvc repro`")
    if not set(split["label"]) <= set(classes):
        raise CxrError(f"{paths.MANIFEST} is from other classes: run `dvc repro`")
    films = manifest | split
    return films | {"class": tables.positions(films["label"], classes)}
