"""The schema of params.yaml. Each description becomes the comment above its setting."""

from contextlib import suppress
from typing import Any, Self

from pydantic import model_validator

from cxr_ray.config.baselines import Baselines
from cxr_ray.config.cluster import Cluster
from cxr_ray.config.data import Augment, Image, Prepare, Split
from cxr_ray.config.evaluate import Evaluate
from cxr_ray.config.fields import (
    Name,
    Section,
    Text,
    setting,
)
from cxr_ray.config.networks import Network
from cxr_ray.config.sources import Source
from cxr_ray.config.tune import Search


class Params(Section):
    classes: list[Text] = setting(["normal", "covid"], "Of two, the last is positive", min_length=2)
    sources: dict[Name, Source] = setting(..., "Merged into one data set", min_length=1)
    image: Image = setting(Image(), "How films are stored")
    prepare: Prepare = setting(Prepare(), "Which films are used")
    split: Split = setting(Split(), "Patients and twins always stay together")
    augment: Augment = setting(Augment(), "Edges are filled with the nearest pixel")
    networks: dict[Name, Network] = setting(..., "Each is trained on every fold", min_length=1)
    baselines: Baselines = setting(Baselines(), "Classical models, on the same folds")
    ensembles: dict[Name, list[str]] = setting({}, "Soft votes, as name: [models]")
    tune: dict[Name, Search] = setting({}, "Hyperparameter searches, scored on cross-validation")
    evaluate: Evaluate = setting(Evaluate(), "Scores and the report")
    cluster: Cluster = setting(Cluster(), "Resources. Nothing is computed again when these change")

    @model_validator(mode="before")
    @classmethod
    def _fill_omissions(cls, given: Any) -> Any:
        """An empty section is an omitted one, and a network sees no more than is stored."""
        given = {key: own for key, own in given.items() if own is not None}
        with suppress(KeyError, TypeError, AttributeError):  # validation names what is wrong
            size = {"input_size": min(given["image"]["size"], Network().input_size)}
            given["networks"] = {name: size | own for name, own in given["networks"].items()}
        return given

    @property
    def model_names(self) -> list[str]:
        return [*self.networks, *self.baselines.models, *self.ensembles]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        def one_of(key: str, value: str, known: list[str]) -> None:
            if value not in known:
                raise ValueError(f"{key}: takes one of {known}, not {value!r}")

        for key, names in (
            ("classes", self.classes),
            ("networks, baselines.models and ensembles", self.model_names),
        ):
            if len({name.strip().casefold() for name in names}) < len(names):
                raise ValueError(f"{key}: each name may appear once, in {names}")
        if all(source.external for source in self.sources.values()):
            raise ValueError("sources: at least one needs `external: false`")
        for name, source in self.sources.items():
            for label, target in source.labels.items():
                one_of(f"sources.{name}.labels.{label}", target, self.classes)
            for capped in source.caps:
                one_of(f"sources.{name}.caps", capped, self.classes)
        for name, network in self.networks.items():
            if network.input_size > self.image.size:
                raise ValueError(
                    f"networks.{name}.input_size: takes at most image.size, {self.image.size}"
                )
        one_of("baselines.features", self.baselines.features, ["pixels", *self.networks])
        for name, members in self.ensembles.items():
            if len(set(members)) < max(2, len(members)):
                raise ValueError(f"ensembles.{name}: takes two or more different models")
            for member in members:
                earlier = self.model_names[: self.model_names.index(name)]
                one_of(f"ensembles.{name}", member, earlier)
        for name, search in self.tune.items():
            one_of(f"tune.{name}.network", search.network, list(self.networks))
            if (search.folds or 0) > self.split.folds:
                raise ValueError(f"tune.{name}.folds: takes at most {self.split.folds}")
        return self
