"""The augmentation itself, and the only module that imports albumentations."""

import hashlib
import math
import os
import random
import sys
import warnings
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from cxr_ray.config.data import Augment
from cxr_ray.errors import CxrError

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it calls home
sys.modules["albumentations.pytorch"] = None  # type: ignore[assignment]
import albumentations

del sys.modules["albumentations.pytorch"]  # kept out only as it imports torch, for seconds

Film = NDArray[np.uint8]


def keras_matrix(
    side: int, degrees: float, shear: float, shift: tuple[float, float], zoom: tuple[float, float]
) -> NDArray[np.float64]:
    """From an output pixel (x, y) to where it is read, so that a zoom above 1 shrinks."""
    turn, lean = math.radians(degrees), math.radians(shear)
    cos, sin, centre = math.cos(turn), math.sin(turn), (side - 1) / 2
    rows = []
    for along, across in ((cos, -sin), (sin, cos)):  # plain floats: numpy is slow on so few
        x = along * zoom[0]
        y = (across * math.cos(lean) - along * math.sin(lean)) * zoom[1]
        rows.append([x, y, centre * (1 - x - y) + (along * shift[0] + across * shift[1]) * side])
    return np.array(rows)


class KerasTransform(albumentations.ImageOnlyTransform):
    """ImageDataGenerator's draws, as one warp and one multiplication."""

    def __init__(self, settings: Augment) -> None:
        super().__init__(p=1)
        self.limits = (
            settings.rotation, settings.shear, settings.width_shift, settings.height_shift,
            settings.zoom, settings.zoom, settings.brightness,
        )  # fmt: skip

    def get_params(self) -> dict[str, Any]:
        return {"draws": [self.py_random.uniform(-limit, limit) for limit in self.limits]}

    def apply(self, img: Film, draws: list[float], **_: Any) -> Any:
        degrees, shear, right, down, zoom_x, zoom_y, brightness = draws
        matrix = keras_matrix(len(img), degrees, shear, (right, down), (1 + zoom_x, 1 + zoom_y))
        # OpenCV is slow at what lies outside an image, so most of that is filled in first.
        edge, fill = len(img) // 3, cv2.BORDER_REPLICATE
        padded = cv2.copyMakeBorder(img, edge, edge, edge, edge, fill)
        matrix[:, 2] += edge
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        moved = cv2.warpAffine(padded, matrix, img.shape, flags=flags, borderMode=fill)
        return cv2.convertScaleAbs(moved, moved, 1 + brightness)


class Augmenter:
    def __init__(self, settings: Augment) -> None:
        self.seed = settings.seed
        extra = [_named_transform(name, arguments) for name, arguments in settings.extra.items()]
        self.pipeline = albumentations.Compose([KerasTransform(settings), *extra])
        self.arrays, self.scalars = np.random.default_rng(), random.Random()
        self.pipeline.set_random_state(self.arrays, self.scalars)

    def variant(self, film: Film, image_id: str, variant: int) -> Film:
        """Depends on the seed, the film and the variant alone. Variant 0 is the film itself."""
        if variant == 0:
            return film
        digest = hashlib.sha256(f"{self.seed}/{image_id}/{variant}".encode()).digest()
        self.scalars.seed(int.from_bytes(digest))
        state = {"state": int.from_bytes(digest[:16]), "inc": int.from_bytes(digest[16:]) | 1}
        self.arrays.bit_generator.state = {
            "bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0,
        }  # fmt: skip
        try:
            result: Film = self.pipeline(image=film)["image"]
        except (TypeError, ValueError, cv2.error) as error:
            raise CxrError(f"augment.extra: takes transforms of gray images ({error})") from None
        if result.shape != film.shape or result.dtype != film.dtype:
            raise CxrError("augment.extra: takes transforms that keep the size and uint8 pixels")
        return result


def _named_transform(name: str, arguments: dict[str, Any]) -> Any:
    kind = getattr(albumentations, name, None)
    if not (isinstance(kind, type) and issubclass(kind, albumentations.BasicTransform)):
        raise CxrError(f"augment.extra: takes albumentations transforms, like CLAHE, not {name!r}")
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):  # unknown arguments
            return kind(**arguments)
    except (TypeError, ValueError, UserWarning) as error:
        raise CxrError(f"augment.extra.{name}: {error}") from None
