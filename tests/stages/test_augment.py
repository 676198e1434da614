from collections import Counter

import numpy as np
import pytest
from helpers import file_bytes, film, run_stages, small_params

from cxr_ray import CxrError, paths
from cxr_ray.config.data import Augment
from cxr_ray.data import tables
from cxr_ray.imaging.augmentation import Augmenter

STILL = dict.fromkeys(("rotation", "shear", "width_shift", "height_shift", "zoom", "brightness"), 0)


def variants(pixels, count=200, **settings):
    augmenter = Augmenter(Augment(**STILL | settings))
    return np.stack([augmenter.variant(pixels, "id", at + 1) for at in range(count)])


def dot_offsets(**settings):
    """Where a dot 40 px right of and below the centre ends up, from the centre."""
    pixels = np.zeros((201, 201), np.uint8)
    pixels[138:143, 138:143] = 200
    mass = variants(pixels, **settings).astype(float)
    axis = np.arange(201) - 100
    return (mass.sum(1) @ axis / mass.sum((1, 2))), (mass.sum(2) @ axis / mass.sum((1, 2)))


def spans(values, low, high):
    return [values.min(), values.max()] == pytest.approx([low, high], abs=0.05 * (high - low))


def test_settings_have_their_keras_meaning():
    x, y = dot_offsets(rotation=15)
    assert spans(np.degrees(np.arctan2(y, x)), 30, 60)
    x, y = dot_offsets(width_shift=0.2)
    assert spans(x, 0, 80) and np.allclose(y, 40, atol=0.1)
    x, y = dot_offsets(zoom=0.2)
    assert spans(x, 40 / 1.2, 40 / 0.8) and abs(np.corrcoef(x, y)[0, 1]) < 0.2
    x, _ = dot_offsets(shear=10)
    assert spans(x, 40 - 40 * np.tan(np.radians(10)), 40 + 40 * np.tan(np.radians(10)))


def test_brightness_multiplies_and_edges_repeat():
    halves = np.repeat([[50, 200]], 32, axis=0).repeat(16, axis=1).astype(np.uint8)
    brightened = variants(halves, brightness=0.2)
    assert spans(brightened[:, 0, 0], 40, 60) and spans(brightened[:, 0, -1], 160, 240)
    assert variants(halves, rotation=15, width_shift=0.2, zoom=0.2).min() == 50


def test_a_variant_depends_only_on_seed_film_and_number():
    settings = Augment(extra={"GaussNoise": {"p": 1}, "HorizontalFlip": {}})
    pixels, used = film(0), Augmenter(settings)
    others = [used.variant(pixels, "b", 3), used.variant(pixels, "a", 4)]
    others.append(Augmenter(settings.model_copy(update={"seed": 1})).variant(pixels, "a", 3))
    others.append(Augmenter(Augment()).variant(pixels, "a", 3))
    expected = Augmenter(settings).variant(pixels, "a", 3)
    assert np.array_equal(used.variant(pixels, "a", 3), expected)
    assert not any(np.array_equal(other, expected) for other in others)


@pytest.mark.parametrize(
    "extra", [{"Sparkle": {}}, {"CLAHE": {"clip": 2}}, {"Resize": {"height": 8, "width": 8}}]
)
def test_bad_extra_transforms(extra):
    with pytest.raises(CxrError, match=r"augment\.extra"):
        Augmenter(Augment(extra=extra)).variant(film(0), "id", 1)


def test_one_and_two_workers_write_the_same_bytes(ray_cluster, workspace):
    sources = {"sample": {"url": "sample?films=140", "table": "metadata.csv"}}
    run_stages(small_params(sources=sources), "download")
    written = []
    for cpus in (1, 2):
        settings = small_params(sources=sources, cluster={"cpus": cpus})
        run_stages(settings, "prepare", "split", "augment")
        written.append(file_bytes("data"))
    assert len(tables.shard_paths(paths.IMAGES)) == 2
    assert written[0] == written[1]


def test_nothing_crosses_a_split(finished):
    films = tables.read_table(paths.MANIFEST) | tables.read_table(paths.SPLIT)
    places = [
        f"{subset}{fold}" for subset, fold in zip(films["subset"], films["fold"], strict=True)
    ]
    for column in ("patient_id", "twin_id"):
        assert len(set(films[column])) < len(places)
        assert len(set(zip(films[column], places, strict=True))) == len(set(films[column]))
    rows = Counter()
    for shard in tables.shard_paths(paths.AUGMENTED):
        image_ids, pixels = tables.read_shard(shard)
        rows.update((image_id, shard.parent.name) for image_id in image_ids)
        assert np.array_equal(pixels[::3], tables.read_films(paths.IMAGES, image_ids[::3]))
    cv = tables.select(films, films["subset"] == "cv")
    pairs = zip(cv["image_id"], cv["fold"], strict=True)
    assert rows == {(image_id, f"fold={fold:.0f}"): 3 for image_id, fold in pairs}
