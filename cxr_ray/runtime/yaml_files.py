"""Changes a user's YAML file, and keeps its comments."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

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
        with whole_file(path) as partial:
            yaml.dump(document, partial)
