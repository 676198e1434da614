"""Reads and writes params.yaml."""

import io
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError

from cxr_ray.config.schema import Params
from cxr_ray.errors import CxrError

PARAMS = Path("params.yaml")


def read_yaml(path: Path) -> Any:
    try:
        return YAML(typ="safe").load(path)
    except FileNotFoundError:
        raise CxrError(f"no {path} here: run this in a project made by `cxr-ray init`") from None
    except YAMLError as error:
        raise CxrError(f"{path} is not valid YAML: {error}") from None


def load(path: Path = PARAMS) -> Params:
    return validate(read_yaml(path))


def validate(settings: Any) -> Params:
    if not isinstance(settings, dict):
        raise CxrError("params.yaml holds no settings: `cxr-ray use RECIPE` writes them")
    try:
        return Params.model_validate(settings)
    except ValidationError as error:
        problems = "".join(f"\n  {_explain(problem)}" for problem in error.errors())
        raise CxrError(f"bad settings in params.yaml:{problems}") from None


def _explain(problem: ErrorDetails) -> str:
    key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    message = problem["msg"].removeprefix("Value error, ").replace("Input should be", "takes")
    if problem["type"] == "extra_forbidden":
        section: Any = Params
        for part in problem["loc"][:-1]:
            fields = getattr(section, "model_fields", None)
            section = fields[part].annotation if fields else get_args(section)[1]
        known = list(section.model_fields)
        close = get_close_matches(str(problem["loc"][-1]), known, n=1)
        message = "no such setting; " + (f"did you mean {close[0]}?" if close else f"use {known}")
    elif not isinstance(problem["input"], dict):
        message += f", not {problem['input']!r}"
    return f"{key}: {message}" if key else message


def round_trip_yaml() -> YAML:
    yaml = YAML()
    yaml.width = 4096
    yaml.preserve_quotes = True
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def render(params: Params, header: str = "") -> str:
    """Every setting under its comment, so that DVC sees them all and none is left to code."""
    text = io.StringIO()
    text.writelines(f"# {line}".rstrip() + "\n" for line in header.splitlines())
    round_trip_yaml().dump(commented(params, 0), text)
    return text.getvalue()


def commented(value: Any, depth: int) -> Any:
    if isinstance(value, list):
        sequence = CommentedSeq(value)
        sequence.fa.set_flow_style()
        return sequence
    if not isinstance(value, BaseModel | dict):
        return value
    mapping = CommentedMap({key: commented(item, depth + 1) for key, item in dict(value).items()})
    if isinstance(value, BaseModel):
        for key, field in type(value).model_fields.items():
            comment = ("" if depth else "\n") + str(field.description)
            mapping.yaml_set_comment_before_after_key(key, before=comment, indent=2 * depth)
    return mapping
