"""The sections `image`, `prepare`, `split` and `augment`."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from cxr_ray.config.fields import Count, Name, Number, Pixels, Section, Share, Whole, setting


def _twentieths(share: float) -> float:
    if abs(share * 20 - round(share * 20)) > 1e-9:
        raise ValueError("takes a multiple of 0.05")
    return share


class Image(Section):
    size: Pixels = setting(224, "Side of the stored gray squares, in pixels")


class Prepare(Section):
    max_unreadable: Share = setting(0.05, "Share of a source's films that may be bad or missing")
    balance: bool = setting(False, "Undersample each class to the size of the smallest")
    seed: Whole = setting(0, "For caps and undersampling")


class Split(Section):
    test: Annotated[Share, Field(le=0.5), AfterValidator(_twentieths)] = setting(
        0.2, "Share held out for testing, in steps of 0.05; 0 for no test set"
    )
    folds: Count = setting(5, "Cross-validation folds", ge=2, le=20)
    seed: Whole = setting(0, "For the test set and the folds")
    name: Name = setting(
        "main", "Films keep the places recorded under this name in splits/; a new one starts afresh"
    )


class Augment(Section):
    factor: Count = setting(10, "Rows for each film, the original included; 1 for none", le=100)
    rotation: Number = setting(15.0, "Degrees either way", ge=0, le=180)
    shear: Number = setting(0.2, "Degrees either way, as in Keras", ge=0, le=45)
    width_shift: Share = setting(0.2, "Share of the width, either way")
    height_shift: Share = setting(0.2, "Share of the height, either way")
    zoom: Share = setting(0.2, "Each axis is scaled by its own draw from 1 - zoom to 1 + zoom")
    brightness: Share = setting(0.2, "Pixels are multiplied by 1 - brightness to 1 + brightness")
    extra: dict[str, dict[str, Any]] = setting(
        {}, "More albumentations transforms, as Name: {arguments}"
    )
    seed: Whole = setting(0, "With the film and the variant, decides each draw")
