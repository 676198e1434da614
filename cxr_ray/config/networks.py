"""The section `networks`."""

from typing import Any, Literal, Self

from pydantic import model_validator

from cxr_ray.config.fields import (
    Count,
    Number,
    Pixels,
    Rate,
    Section,
    Sha256,
    Share,
    Text,
    Whole,
    setting,
)
from cxr_ray.config.layers import check_layers

Optimizer = Literal["adam", "sgd", "rmsprop", "adadelta", "adagrad", "adamax", "nadam", "ftrl"]
# A backbone has its own convolutions, and learns in a few gentle epochs.
_WITH_BACKBONE = {
    "layers": ["average", "dropout"], "learning_rate": 3e-4, "schedule": "one-cycle", "epochs": 3,
}  # fmt: skip


class Network(Section):
    backbone: Text | None = setting(None, "A pretrained timm model to put before the layers")
    weights: Text | None = setting(None, "Local file of its weights; null downloads them")
    weights_checksum: Sha256 | None = setting(None, "SHA-256 of that file")
    trainable_layers: Whole | None = setting(None, "Its last blocks to train; null for all")
    layers: list[str] = setting(
        [
            "conv 32", "conv 64", "pool", "dropout", "conv 64", "pool", "dropout",
            "conv 128", "pool", "dropout", "flatten", "dense", "dropout",
        ],
        "conv N, pool, flatten, average, dense [N] [l2=X], dropout [RATE]. The output is added",
    )  # fmt: skip
    padding: Literal["valid", "same"] = setting("valid", "valid or same")
    channels: Literal[1, 3] = setting(3, "1, or 3 to read gray as equal red, green and blue")
    input_size: Pixels = setting(224, "Side that the network sees, up to image.size")
    centre: bool = setting(
        False, "Pixels are divided by 255; true then takes them to -2 to 2, which learns faster"
    )
    dense_units: Count = setting(64, "For `dense` without a number", le=65536)
    dropout: Share = setting(0.25, "For `dropout` without a rate")
    optimizer: Optimizer = setting(
        "adam", "adam, sgd, rmsprop, adadelta, adagrad, adamax, nadam or ftrl"
    )
    learning_rate: Rate = setting(1e-3, "The peak, under a schedule")
    schedule: Literal["constant", "cosine", "one-cycle"] = setting(
        "constant", "constant, cosine or one-cycle"
    )
    weight_decay: Number = setting(0.0, "Decoupled from the gradient, as in Keras", ge=0)
    batch_size: Count = setting(32, "Rows a step")
    epochs: Count = setting(10, "Most passes over the augmented rows")
    rows_per_film: Count | None = setting(
        None, "Each epoch takes only this many of a film's rows, in turn; null for all"
    )
    plain_epochs: Whole = setting(
        0, "How many epochs, at the end, use only the original films. The schedule restarts there"
    )
    patience: Count | None = setting(
        20,
        "Stop after this many epochs with no lower validation loss, and keep the best weights.\n"
        "null runs every epoch and keeps the last",
    )
    class_weights: bool = setting(False, "Weigh each class by the inverse of its size")
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto", "float32, bfloat16, or auto: bfloat16 where the hardware has it"
    )
    seed: Whole = setting(0, "For initial weights, dropout and the order of rows")

    @model_validator(mode="before")
    @classmethod
    def _defaults_with_backbone(cls, given: Any) -> Any:
        return (
            _WITH_BACKBONE | given if isinstance(given, dict) and given.get("backbone") else given
        )

    @model_validator(mode="after")
    def _buildable(self) -> Self:
        if not self.backbone and (self.weights or self.trainable_layers is not None):
            raise ValueError("`weights` and `trainable_layers` need a `backbone`")
        if self.plain_epochs > self.epochs:
            raise ValueError(f"`plain_epochs` takes at most `epochs`, {self.epochs}")
        check_layers(self.layers, None if self.backbone else self.input_size, self.padding)
        return self
