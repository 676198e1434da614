import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cxr_ray import CxrError
from cxr_ray.config import Split
from cxr_ray.data.split import TEST, assign_folds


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


def test_the_seed_changes_the_split():
    labels, groups = np.tile(["a", "b"], 50), np.arange(100)
    assert (
        assign_folds(labels, groups, Split()) != assign_folds(labels, groups, Split(seed=1))
    ).any()


def test_one_id_for_all_patients_is_explained():
    with pytest.raises(CxrError, match=r"class 'a'.*50 films in 1 groups.*patient ids"):
        assign_folds(np.tile(["a", "b"], 50), np.zeros(100), Split())
