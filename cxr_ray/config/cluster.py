"""The section `cluster`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from cxr_ray.config.fields import (
    Count,
    Number,
    Section,
    setting,
)


def _s3_url(url: str) -> str:
    if not re.fullmatch(r"s3://[\w.-]+(/[^*?\[\]]*)?", url):
        raise ValueError("takes s3://BUCKET/FOLDER or null")
    return url


class Cluster(Section):
    cpus: Count | None = setting(None, "Most cores to use; null for all")
    device: Literal["auto", "cpu", "gpu"] = setting(
        "auto", "What networks train on: cpu, gpu, or auto for GPUs when Ray has any"
    )
    folds_per_gpu: Count = setting(1, "Folds or trials that share one GPU", le=100)
    workers_per_fold: Count = setting(1, "Workers that share each batch of one fold")
    memory_gb: Number = setting(
        4.0, "Most memory a node keeps a network's rows in; a larger set streams from disk", ge=0
    )
    checkpoints: Annotated[str, AfterValidator(_s3_url)] | None = setting(
        None, "s3://BUCKET/FOLDER for unfinished runs; null keeps them in the project"
    )
    wait_seconds: Count = setting(20, "How long to wait when the nodes are busy or gone")

    @model_validator(mode="after")
    def _one_way_to_share(self) -> Self:
        if self.folds_per_gpu > 1 and self.workers_per_fold > 1:
            raise ValueError("only one of `folds_per_gpu` and `workers_per_fold` may be above 1")
        return self
