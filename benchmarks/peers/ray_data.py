"""Ray Data as its guide to images has it: augment FILMS OUT, or prepare FILMS OUT."""

import sys
from typing import Any

from cxr_ray.config.cluster import Cluster
from cxr_ray.runtime.session import ray_session


def augment(films: str, out: str) -> None:
    import albumentations
    import cv2
    import ray

    shift = (-0.2, 0.2)
    affine = albumentations.Affine(
        scale=(0.8, 1.2),
        translate_percent={"x": shift, "y": shift},
        rotate=(-15, 15),
        shear=(-0.2, 0.2),
        border_mode=cv2.BORDER_REPLICATE,
        p=1,
    )
    brightness = albumentations.RandomBrightnessContrast(0, 0.2, p=1)  # multiplies
    transform = albumentations.Compose([affine, brightness])

    def variants(row: dict[str, Any]) -> list[dict[str, Any]]:
        return [row, *({"image": transform(image=row["image"])["image"]} for _ in range(9))]

    ray.data.read_images(films, size=(224, 224), mode="RGB").flat_map(variants).write_parquet(out)


def prepare(films: str, out: str) -> None:
    import ray

    ray.data.read_images(films, size=(224, 224), mode="L").write_parquet(out)


if __name__ == "__main__":
    with ray_session(Cluster()):  # started as ours is, which keeps it on loopback
        globals()[sys.argv[1]](*sys.argv[2:])
