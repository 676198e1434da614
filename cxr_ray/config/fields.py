"""The kinds of value that settings take."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise ValueError("a name is a letter, then letters, digits, - and _")
    return name


def as_cell(value: Any) -> Any:
    """The text in a table that a bare number, truth value or null in YAML stands for."""
    return "" if value is None else str(value) if isinstance(value, bool | int | float) else value


# Strict, so that `true` or "1e-3x" is never taken for a number.
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Rate = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(ge=0, lt=1)]
Whole = Annotated[int, Field(strict=True, ge=0, lt=2**31)]
Count = Annotated[int, Field(strict=True, gt=0, lt=2**31)]
Pixels = Annotated[int, Field(strict=True, ge=8, le=1024)]
Name = Annotated[str, AfterValidator(_plain_name)]
Text = Annotated[str, Field(min_length=1)]
Cell = Annotated[str, BeforeValidator(as_cell)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


def setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)
