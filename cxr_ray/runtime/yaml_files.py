"""Changes a user's YAML file, and keeps its comments."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedMap

from cxr_ray.config.params import round_trip_yaml
from cxr_ray.runtime.outputs import whole_file


@contextmanager
def editing(path: Path) -> Iterator[Any]:
    """A YAML file to change in place. Its comments stay, and it is written only if it changed."""
    yaml = round_trip_yaml()
    document = yaml.load(path)
    before = deepcopy(document)
    yield document
    if document != before:
        with whole_file(path) as partial, partial.open("w", encoding="utf-8") as file:
            yaml.dump(document, file)


def with_text_keys(mapping: Any) -> CommentedMap:
    """A copy, with its comments, whose keys are text as it was typed: 01 stays 01."""
    copy = CommentedMap()
    for key, value in mapping.items():
        typed = io.StringIO()
        round_trip_yaml().dump(key, typed)
        text = key if isinstance(key, str) else "" if key is None else typed.getvalue().split()[0]
        copy[text] = value
        if key in mapping.ca.items:
            copy.ca.items[text] = mapping.ca.items[key]
    return copy
