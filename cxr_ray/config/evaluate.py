"""The section `evaluate`."""

from typing import Literal

from cxr_ray.config.fields import Count, Rate, Section, Whole, setting


class Evaluate(Section):
    resamples: Count = setting(2000, "Bootstrap draws for the 95% intervals", ge=100, le=100_000)
    operating_metric: Literal["sensitivity", "specificity"] = setting(
        "sensitivity", "sensitivity or specificity: what the operating point must reach"
    )
    operating_target: Rate = setting(0.95, "Its wanted value on validation films", le=1)
    seed: Whole = setting(0, "For the bootstrap")
