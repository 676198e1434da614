import io

import cv2
import numpy as np
import pytest
from helpers import film
from PIL import Image

from cxr_ray.data.twins.search import find_twins, negatives, thumbnail
from cxr_ray.imaging.decode import decode
from cxr_ray.sources.phantom import write_sample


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


def turned(pixels, degrees, fill=0, border=cv2.BORDER_CONSTANT, zoom=1, shift=0):
    high, wide = pixels.shape
    warp = cv2.getRotationMatrix2D((wide / 2, high / 2), degrees, zoom)
    warp[:, 2] += shift * wide
    return cv2.warpAffine(pixels, warp, (wide, high), borderMode=border, borderValue=fill)


def expanded(pixels, degrees, fill):
    image = Image.fromarray(pixels)
    return np.array(image.rotate(degrees, Image.BILINEAR, expand=True, fillcolor=fill))


def oblong(pixels):
    return cv2.resize(pixels, (len(pixels), len(pixels) * 3 // 4), interpolation=cv2.INTER_AREA)


COPIES = {
    "mirrored": np.fliplr,
    "upside down": np.flipud,
    "quarter turn": np.rot90,
    "half turn": lambda x: np.rot90(x, 2),
    "three quarter turn": lambda x: np.rot90(x, 3),
    "negative": np.invert,
    "turned on black": lambda x: turned(x, 10),
    "turned on white": lambda x: turned(x, -20, 255),
    "turned, edge repeated": lambda x: turned(x, 15, border=cv2.BORDER_REPLICATE),
    "turned, edge reflected": lambda x: turned(x, -15, border=cv2.BORDER_REFLECT),
    "turned on a larger canvas": lambda x: expanded(x, 20, 0),
    "oblong and turned": lambda x: expanded(oblong(x), -12, 255),
    "padded with black": lambda x: np.pad(x, 13),
    "padded with gray": lambda x: np.pad(x, 19, constant_values=128),
    "padded on one side": lambda x: np.pad(x, ((0, 0), (19, 0)), constant_values=255),
    "letterboxed": lambda x: np.pad(oblong(x), ((16, 16), (0, 0))),
    "cropped": lambda x: x[13:, :-13],
    "shifted": lambda x: turned(x, 0, shift=0.1),
    "zoomed out": lambda x: turned(x, 0, border=cv2.BORDER_REFLECT, zoom=0.88),
    "mirrored and captioned": lambda x: cv2.putText(
        np.fliplr(x).copy(), "D14", (50, 110), 0, 0.4, 0
    ),
    "mirrored, turned and brightened": lambda x: cv2.convertScaleAbs(
        turned(np.fliplr(x), 12), alpha=1.15, beta=10
    ),
    "negative, turned and on its side": lambda x: ~np.rot90(turned(x, -10)),
}


@pytest.fixture(scope="module")
def copies_found():
    """One set for all kinds: 30 films with no twin, and 4 films of their own for each kind."""
    kinds = list(COPIES.values()) * 4
    films = [film(seed) for seed in range(len(kinds) + 30)]
    founders = find_twins(
        thumbnails(films + [copy(x) for copy, x in zip(kinds, films, strict=False)])
    )
    assert founders[: len(films)].tolist() == list(range(len(films)))
    return dict(zip(COPIES, founders[len(films) :].reshape(4, -1).T, strict=True))


@pytest.mark.parametrize("kind", COPIES)
def test_each_kind_of_copy_is_a_twin_of_its_film(copies_found, kind):
    first = list(COPIES).index(kind)
    assert copies_found[kind].tolist() == list(range(first, 4 * len(COPIES), len(COPIES)))


def test_all_copies_of_a_film_end_in_one_group():
    films = [copy(film(seed)) for seed in range(4) for copy in COPIES.values()]
    assert find_twins(thumbnails(films)).tolist() == [
        at - at % len(COPIES) for at in range(len(films))
    ]


def test_copies_are_twins_without_their_original_and_shared_fill_makes_none():
    films = [
        copy
        for seed in range(20)
        for copy in (turned(film(seed), 15), expanded(np.fliplr(film(seed)), 10, 255))
    ]
    assert find_twins(thumbnails(films)).tolist() == [at - at % 2 for at in range(40)]


@pytest.mark.parametrize("size", [32, 64, 224])
def test_the_sample_has_no_false_twins_at_any_size(sample_files, size):
    founders = find_twins(np.stack([thumbnail(decode(x, size).pixels) for x in sample_files]))
    found = {(founder, at) for at, founder in enumerate(founders) if founder != at}
    planted = {(9, 10), (59, 60), (109, 110)}
    assert found <= planted if size < 64 else found == planted


@pytest.fixture(scope="module")
def sample_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    write_sample(folder, "films=120")
    return [path.read_bytes() for path in sorted((folder / "images").iterdir())]


@pytest.mark.parametrize("most_are_inverted", [False, True])
def test_negatives_are_the_twins_of_the_rarer_polarity(most_are_inverted):
    plain = [film(seed) for seed in range(12)] + [np.fliplr(film(0)), film(12)]
    # Film 1's negatives outnumber it, and film 12's comes first.
    flagged = [~film(12), ~film(1), ~film(1), ~turned(film(1), 10), ~np.rot90(film(2))]
    no_positive_twin = [~film(13), ~film(14), ~np.fliplr(film(14))]
    films = thumbnails(flagged + plain + no_positive_twin)
    films = ~films if most_are_inverted else films
    assert np.flatnonzero(negatives(films, find_twins(films))).tolist() == [0, 1, 2, 3, 4]


def test_flat_and_equal_films():
    flat = [np.full((64, 64), gray, np.uint8) for gray in (0, 90, 255, 90)]
    for films, founders in (
        (np.stack(flat), [0, 1, 2, 1]),
        (thumbnails([film(0), film(0)]), [0, 0]),
        (thumbnails([film(0), film(1)]), [0, 1]),
    ):
        assert find_twins(films).tolist() == founders
        assert not negatives(films, np.array(founders)).any()


def test_the_number_of_threads_changes_nothing(monkeypatch):
    films = thumbnails([turned(film(seed // 2), seed % 31 - 15) for seed in range(140)])
    results = []
    for threads in (1, 5):
        monkeypatch.setattr("os.cpu_count", lambda threads=threads: threads)
        results.append(find_twins(films).tolist())
    assert results[0] == results[1] == [at - at % 2 for at in range(140)]
