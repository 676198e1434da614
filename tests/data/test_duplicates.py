import io

import numpy as np
from helpers import film
from PIL import Image

from cxr_ray.data.decode import decode
from cxr_ray.data.duplicates import find_twins, thumbnail


def thumbnails(films):
    def stored(pixels):
        content = io.BytesIO()
        Image.fromarray(pixels).save(content, "JPEG", quality=80)
        return thumbnail(decode(content.getvalue(), 224).pixels)

    return np.stack([stored(pixels) for pixels in films])


def test_twins_are_found_and_lookalikes_are_not():
    films = [film(seed, side=256) for seed in range(150)]
    twins = [
        films[0],
        films[1][::2, ::2],
        np.clip(films[2] * 1.25, 0, 255).astype(np.uint8),
        (255 * (films[3] / 255) ** 0.7).astype(np.uint8),
        films[4][6:-3, 2:-8],
        films[5][18:-18, 18:-18],
    ]
    assert find_twins(thumbnails(films + twins)).tolist() == [*range(150), *range(6)]


def test_groups_do_not_chain():
    # Each step is a twin of the next, and the two ends have nothing in common.
    textures = np.random.default_rng(0).normal(0, 20, (4, 64, 64))
    steps = [
        (1 - share) * textures[at] + share * textures[at + 1]
        for at in range(3)
        for share in np.linspace(0, 1, 8, endpoint=False)
    ]
    founders = find_twins(np.clip(thumbnail(film(0)) + 30.0 + steps, 0, 255).astype(np.uint8))
    assert len(set(founders)) < len(steps) / 2
    assert len(set(founders[[0, 8, 16]])) == 3


def test_tiny_sets():
    one, other = thumbnails([film(0), film(1)])
    assert find_twins(np.stack([one])).tolist() == [0]
    assert find_twins(np.stack([one, other, one])).tolist() == [0, 1, 0]
