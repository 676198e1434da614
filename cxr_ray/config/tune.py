"""The section `tune`."""

from typing import Literal

from cxr_ray.config.fields import Count, Name, Rate, Section, Share, Whole, setting
from cxr_ray.config.networks import Optimizer


class Space(Section):
    epochs: list[Count] = setting([], "Under a constant schedule, one run is read at each")
    batch_size: list[Count] = setting([], "Rows a step")
    dropout: list[Share] = setting([], "Rates")
    learning_rate: list[Rate] = setting([], "Rates")
    dense_units: list[Count] = setting([], "Widths")
    optimizer: list[Optimizer] = setting([], "Names")


class Search(Section):
    network: Name = setting(..., "The network whose settings are varied")
    strategy: Literal["grid", "random"] = setting("grid", "grid, or random with early pruning")
    samples: Count = setting(20, "Trials of a random search")
    folds: Count | None = setting(None, "Score on the first N folds; null for all")
    space: Space = setting(Space(), "Values to try; an empty list keeps the network's own")
    seed: Whole = setting(0, "For a random search's draws")
