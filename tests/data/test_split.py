import hashlib

import numpy as np
import pytest
from helpers import run_stages, small_params
from hypothesis import given, settings
from hypothesis import strategies as st

from cxr_ray import CxrError, paths
from cxr_ray.config.data import Split
from cxr_ray.data import tables
from cxr_ray.data.folds import assign_folds
from cxr_ray.data.places import TEST


@settings(max_examples=60)
@given(
    films=st.integers(4, 200),
    classes=st.integers(2, 4),
    group_size=st.integers(1, 5),
    split=st.builds(
        Split,
        test=st.sampled_from([0.0, 0.1, 0.2, 0.35]),
        folds=st.integers(2, 10),
        seed=st.integers(0, 99),
    ),
)
def test_groups_stay_whole_and_every_part_has_every_class(films, classes, group_size, split):
    rng = np.random.default_rng(films)
    labels = rng.integers(0, classes, films).astype(str)  # a patient may have several labels
    groups = rng.integers(0, films // group_size + 1, films).astype(str)
    try:
        fold = assign_folds(labels, groups, split)
    except CxrError as error:
        assert "too small" in str(error)
        assert min(len(set(groups[labels == label])) for label in labels) < 4 * split.folds + 10
        return
    assert all(len(set(fold[groups == group])) == 1 for group in groups)
    parts = set(range(split.folds)) | ({TEST} if split.test else set())
    assert all(set(fold[labels == label]) == parts for label in set(labels))
    assert np.array_equal(fold, assign_folds(labels, groups, split))


def test_the_main_studys_counts():
    labels = np.repeat(["normal", "covid"], 3000)
    groups = np.concatenate([np.arange(5600), np.arange(5200, 5600)])
    fold = assign_folds(labels, groups, Split())
    for label in ("normal", "covid"):
        assert np.bincount(fold[labels == label] + 1).tolist() == [600, *[480] * 5]


@pytest.mark.parametrize("seed", range(5))
def test_one_group_of_a_class_for_each_part_is_enough(seed):
    labels = np.repeat(["a", "b"], 12)
    fold = assign_folds(labels, np.arange(24) // 2, Split(seed=seed))
    assert np.bincount(fold + 1).tolist() == [4] * 6


def test_the_seed_changes_the_split():
    labels, groups = np.tile(["a", "b"], 50), np.arange(100)
    assert (
        assign_folds(labels, groups, Split()) != assign_folds(labels, groups, Split(seed=1))
    ).any()


def test_one_id_for_all_patients_is_explained():
    with pytest.raises(CxrError, match=r"class 'a'.*50 films in 1 groups.*patient ids"):
        assign_folds(np.tile(["a", "b"], 50), np.zeros(100), Split())


def split(films, **settings):
    """Runs the stage on {name: label} or {name: (label, group, own subset)}."""
    rows = [
        (name, *((own, name, None) if isinstance(own, str) else own)) for name, own in films.items()
    ]
    names, labels, groups, subsets = zip(*rows, strict=True)
    columns = dict.fromkeys(tables.MANIFEST.names, [None] * len(rows)) | {
        # A film is relabelled by moving it to another folder, which changes its id.
        "image_id": [f"{label}/{name}" for name, label, *_ in rows],
        "file_sha256": [hashlib.sha256(name.encode()).hexdigest() for name in names],
        "label": labels,
        "group_id": groups,
        "own_subset": subsets,
        "external": [False] * len(rows),
    }
    paths.SPLIT.unlink(missing_ok=True)  # as DVC does
    tables.write_table(paths.MANIFEST, tables.MANIFEST, columns)
    run_stages(small_params(split={"folds": 5, **settings}), "split")
    folds = np.nan_to_num(tables.read_table(paths.SPLIT)["fold"], nan=TEST)
    return dict(zip(names, folds.astype(int).tolist(), strict=True))


def some_films(start, stop):
    return {f"Doe{at}": ("normal", "covid")[at % 2] for at in range(start, stop)}


def held_out(places):
    return {name for name, place in places.items() if place == TEST}


def test_a_film_keeps_its_place_as_others_come_go_and_change(workspace):
    rng, pool, seen = np.random.default_rng(0), some_films(0, 400), {}
    for count in (283, 284, 250, 400, 300):
        films = {name: pool[name] for name in rng.permutation(list(pool))[:count].tolist()}
        films |= dict.fromkeys(list(films)[:10], "covid")
        places = split(films)
        assert all(seen.setdefault(name, place) == place for name, place in places.items())
    assert "Doe" not in "".join(path.read_text() for path in paths.SPLITS.iterdir())


def test_a_growing_set_keeps_the_studys_shares(workspace):
    split(some_films(0, 300))
    places = split(some_films(0, 6000))
    for own in (list(places.values())[::2], list(places.values())[1::2]):
        assert np.bincount(np.add(own, 1)).tolist() == [600, *[480] * 5]


def test_the_test_set_outlasts_other_folds_and_a_detour_by_another_seed(workspace):
    split(some_films(0, 100))
    grown = split(some_films(0, 130))
    assert held_out(split(some_films(0, 130), folds=3)) == held_out(grown)
    assert held_out(split(some_films(0, 130), seed=1)) != held_out(grown)
    assert split(some_films(0, 130)) == grown
    assert len(held_out(split(some_films(0, 40), name="smaller"))) == 8


def test_a_test_film_draws_in_what_proves_to_share_its_group(workspace):
    films = some_films(0, 200)
    before = split(films)
    held, trained = min(held_out(before)), min(films.keys() - held_out(before))
    films |= {name: (films.get(name, "covid"), "one", None) for name in (held, trained, "new")}
    assert split(films) == before | {trained: TEST, "new": TEST}


def test_patients_found_late_do_not_swell_the_test_set(workspace):
    films = some_films(0, 300)
    split(films)
    places = split(
        {name: (label, f"p{int(name[3:]) // 10}", None) for name, label in films.items()}
    )
    assert 50 <= len(held_out(places)) <= 80


def test_a_sources_own_test_set_is_the_test_set(workspace):
    films = some_films(0, 100)
    pooled = split(films)
    own = {name: (films[name], name, "test" if len(name) == 4 else "train") for name in films}
    assert held_out(split(own)) == set(some_films(0, 10))
    assert split(films) == pooled
    others = some_films(100, 150)
    assert len(held_out(split(own | others)) & set(others)) == 10
