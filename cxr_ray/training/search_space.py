"""Turns a search's lists of values into trials."""

import math
import random
from itertools import product
from typing import Any, NamedTuple

from cxr_ray.config.networks import Network
from cxr_ray.config.tune import Search
from cxr_ray.errors import CxrError
from cxr_ray.training.fit import Epoch

MAX_TRIALS = 10_000


class Trial(NamedTuple):
    settings: Network
    read_at: list[int]  # the epochs at which it is scored


def searched_keys(search: Search) -> list[str]:
    return [key for key, values in search.space if values and key != "epochs"]


def plan_trials(name: str, search: Search, base: Network) -> list[Trial]:
    for key, layer in (("dropout", "dropout"), ("dense_units", "dense")):
        bare = any(text.split(" l2=")[0].strip() == layer for text in base.layers)
        if getattr(search.space, key) and not bare:
            raise CxrError(
                f"tune.{name}.space.{key}: needs a `{layer}` with no number in "
                f"networks.{search.network}.layers"
            )
    epochs = sorted(set(search.space.epochs)) or [base.epochs]
    if epochs[0] < base.plain_epochs:
        raise CxrError(
            f"tune.{name}.space.epochs: takes at least plain_epochs, {base.plain_epochs}"
        )
    axes: dict[str, list[Any]] = {
        key: list(dict.fromkeys(getattr(search.space, key))) for key in searched_keys(search)
    }
    # At a constant rate, a shorter run is the start of a longer one. Under a schedule it is not.
    nested = base.schedule == "constant" and not base.plain_epochs
    axes["epochs"] = epochs[-1:] if nested else epochs
    if math.prod(map(len, axes.values())) > (MAX_TRIALS if search.strategy == "grid" else 10**6):
        raise CxrError(f"tune.{name}.space: too many combinations; a grid takes {MAX_TRIALS:,}")
    grid = list(product(*axes.values()))
    if search.strategy == "random":
        grid = random.Random(search.seed).sample(grid, min(search.samples, len(grid)))
    settings = [base.model_copy(update=dict(zip(axes, values, strict=True))) for values in grid]
    return [Trial(own, epochs if nested else [own.epochs]) for own in settings]


DIVERGED: Epoch = {}  # ends the record of a trial whose loss blew up
SCORES = ("auc", "accuracy", "loss")
