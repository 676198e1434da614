"""The small language in which params.yaml describes a network."""

import re
from typing import NamedTuple

_GRAMMAR = re.compile(
    r"(?P<kind>conv(?= \d)|dense)(?: (?P<units>[1-9]\d{0,4}))?(?: l2=(?P<l2>\d*\.?\d+(?:e-\d+)?))?"
    r"|dropout(?: (?P<rate>0(?:\.\d+)?))?|pool|flatten|average"
)


class Layer(NamedTuple):
    kind: str
    units: int | None
    rate: float | None
    l2: float


def parse_layer(text: str) -> Layer:
    match = _GRAMMAR.fullmatch(" ".join(text.split()))
    if not match:
        raise ValueError(
            f"`layers` takes conv N, pool, flatten, average, dense [N] [l2=X] and dropout [RATE], "
            f"not {text!r}"
        )
    return Layer(
        text.split()[0],
        int(match["units"]) if match["units"] else None,
        float(match["rate"]) if match["rate"] else None,
        float(match["l2"] or 0),
    )


def check_layers(layers: list[str], side: int | None, padding: str) -> None:
    """Refuses a stack that cannot be built. `side` is None where a backbone decides it."""
    kinds = [parse_layer(text).kind for text in layers]
    joints = [index for index, kind in enumerate(kinds) if kind in ("flatten", "average")]
    if (
        len(joints) != 1
        or "dense" in kinds[: joints[0]]
        or {"conv", "pool"} & set(kinds[joints[0] :])
    ):
        raise ValueError("`layers` takes conv and pool, then one flatten or average, then dense")
    smallest = 1
    for kind in reversed(kinds):
        if kind == "pool":
            smallest *= 2
        elif kind == "conv" and padding == "valid":
            smallest += 2
    if side is not None and side < smallest:
        raise ValueError(f"`input_size` takes at least {smallest} for these layers, not {side}")
