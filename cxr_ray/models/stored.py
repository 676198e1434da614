"""Opens a stored model of any kind. Nothing in its folder is run as code."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file

from cxr_ray import paths
from cxr_ray.errors import CxrError
from cxr_ray.models.architectures import Architecture, Classifier
from cxr_ray.models.calibration import Calibration, calls
from cxr_ray.models.card import CARD, MODEL_FORMAT
from cxr_ray.models.preprocess import resize_films

Films = NDArray[np.uint8]
_PIXELS_AT_ONCE = 1 << 17  # keeps a batch's feature maps near the processor's cache


class Model(ABC):
    def __init__(self, folder: Path, card: dict[str, Any]) -> None:
        self.folder = folder
        self.classes: list[str] = card["classes"]
        self.image_size: int = card["preprocessing"]["image_size"]
        self.synthetic: bool = card["synthetic"]
        self.operating_point: dict[str, Any] = card.get("operating_point", {})
        self.threshold: float | None = self.operating_point.get("threshold")  # none in format 1

    def calls(self, probabilities: NDArray[np.float64]) -> NDArray[np.intp]:
        """Each film's class, as a position in `classes`, at the model's threshold."""
        return calls(probabilities, self.threshold)

    def probabilities(self, films: Films) -> NDArray[np.float64]:
        """Calibrated and averaged over the folds, for films from `read_radiograph(path, size)`."""
        side = self.image_size
        if films.dtype != np.uint8 or films.shape[1:] != (side, side) or not len(films):
            raise CxrError(f"this model takes uint8 films of shape (n, {side}, {side})")
        return np.asarray(self.fold_probabilities(films).mean(axis=0))

    @abstractmethod
    def fold_probabilities(self, films: Films) -> NDArray[np.float64]:
        """Indexed by fold, film and class."""


class NetworkModel(Model):
    def __init__(self, folder: Path, card: dict[str, Any]) -> None:
        super().__init__(folder, card)
        self.settings = Architecture(*(card["architecture"][key] for key in Architecture._fields))
        self.calibration = _calibration(card)
        first = Classifier(self.settings, len(self.classes), pretrained=False)
        if first.frozen.state_dict():
            first.frozen.load_state_dict(load_file(folder / "frozen.safetensors"))
        self.networks = [first, *(first.with_head(self.settings) for _ in range(1, card["folds"]))]
        for fold, network in enumerate(self.networks):
            network.trained.load_state_dict(load_file(folder / f"fold-{fold}.safetensors"))

    def fold_probabilities(self, films: Films) -> NDArray[np.float64]:
        return np.stack(self.calibration.probabilities(self._each_fold(films, Classifier.forward)))

    def features(self, films: Films) -> NDArray[np.float32]:
        """The last hidden layer, indexed by fold, film and unit."""
        return self._each_fold(films, Classifier.features)

    @torch.no_grad()
    def _each_fold(
        self, films: Films, read: Callable[[Classifier, torch.Tensor], torch.Tensor]
    ) -> NDArray[np.float32]:
        batches = [
            torch.stack([read(network, frozen) for network in self.networks])
            for frozen in self._frozen_outputs(films)
        ]
        return torch.cat(batches, dim=1).numpy()

    def _frozen_outputs(self, films: Films) -> Iterator[torch.Tensor]:
        side = self.settings.input_size
        size = max(4, _PIXELS_AT_ONCE // side**2)
        for start in range(0, len(films), size):
            yield self.networks[0].frozen(torch.tensor(resize_films(films[start:][:size], side)))


class BaselineModel(Model):
    def __init__(self, folder: Path, card: dict[str, Any]) -> None:
        from cxr_ray.models.classical import load_estimator

        super().__init__(folder, card)
        self.calibration, self.size = _calibration(card), card["size"]
        self.network = None if card["features"] == "pixels" else _open(folder / "network")
        self.estimators = [load_estimator(folder / f"fold-{k}.skops") for k in range(card["folds"])]

    def fold_probabilities(self, films: Films) -> NDArray[np.float64]:
        from cxr_ray.models.classical import logits, of_fold

        features = baseline_features(films, self.network, self.size)
        scores = [logits(own, of_fold(features, fold)) for fold, own in enumerate(self.estimators)]
        return np.stack(self.calibration.probabilities(scores))


class VoteModel(Model):
    def __init__(self, folder: Path, card: dict[str, Any]) -> None:
        super().__init__(folder, card)
        self.members = [_open(folder / f"member-{at}") for at in range(len(card["members"]))]

    def fold_probabilities(self, films: Films) -> NDArray[np.float64]:
        return np.asarray(np.mean([m.fold_probabilities(films) for m in self.members], axis=0))


def _calibration(card: dict[str, Any]) -> Calibration:
    none = [[0.0] * len(card["classes"])] * card["folds"]  # in format 1
    return Calibration(float(card["temperature"]), card.get("offsets", none))


def baseline_features(films: Films, network: Model | None, size: int) -> NDArray[np.float32]:
    """What classical models read, by fold, film and value. One set of pixels serves every fold."""
    if isinstance(network, NetworkModel):
        return network.features(films)
    pixels = resize_films(films, size).reshape(1, len(films), -1)
    return np.divide(pixels, 255, dtype=np.float32)


_KINDS: dict[str, Callable[[Path, dict[str, Any]], Model]] = {
    "network": NetworkModel,
    "baseline": BaselineModel,
    "vote": VoteModel,
}


def load_model(model: str | PathLike[str]) -> Model:
    """Takes a model's folder, or its name in the project at the working directory."""
    places = [Path(model), *(home / model for home in paths.MODEL_HOMES)]
    found = [place for place in places if (place / CARD).is_file()]
    if not found:
        cards = (card for home in paths.MODEL_HOMES for card in home.glob(f"*/{CARD}"))
        names = ", ".join(sorted(card.parent.name for card in cards)) or "none: run `dvc repro`"
        raise CxrError(f"{model} is no folder with a {CARD}, nor one of the models here ({names})")
    if found[0] != places[0] and len(found) > 1:
        raise CxrError(f"{model} could be {' or '.join(map(str, found))}: give the folder")
    return _open(found[0].resolve())


def _open(folder: Path) -> Model:
    try:
        card = json.loads((folder / CARD).read_text())
        if card["format_version"] > MODEL_FORMAT:
            raise CxrError(f"{folder} was written by a newer cxr-ray: upgrade to use it")
        return _KINDS[card["kind"]](folder, card)
    except CxrError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise CxrError(f"the model in {folder} is incomplete or damaged: {error!r}") from None
