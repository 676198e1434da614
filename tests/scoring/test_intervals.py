import numpy as np
import pytest
from scipy.stats import binomtest, norm

from cxr_ray.models.calibration import softmax
from cxr_ray.scoring.intervals import bootstrap


def simulate(rng, patients, films_each, separation):
    """Scores are unit normals `separation` apart, and one patient's films are nearly alike."""
    groups = np.arange(patients).repeat(films_each)
    labels = groups % 2
    noise = 0.9**0.5 * rng.normal(size=patients)[groups] + 0.1**0.5 * rng.normal(size=len(groups))
    scores = noise + separation * (labels - 0.5)
    return labels, softmax(np.column_stack([0 * scores, scores])), groups


@pytest.mark.parametrize(
    ("patients", "films_each", "separation"), [(30, 1, 2), (30, 1, 4), (40, 5, 2), (300, 1, 3)]
)
def test_intervals_cover_the_truth(patients, films_each, separation):
    truth = dict.fromkeys(("accuracy", "sensitivity", "f1"), norm.cdf(separation / 2))
    truth |= {"auc": norm.cdf(separation / 2**0.5), "mcc": 2 * truth["accuracy"] - 1}
    rng, hits = np.random.default_rng(0), []
    for seed in range(200):
        found = bootstrap(*simulate(rng, patients, films_each, separation), 300, seed).estimates()
        hits.append([found[name].low <= value <= found[name].high for name, value in truth.items()])
    assert np.mean(hits, axis=0).min() >= 0.92


@pytest.mark.parametrize(("right", "films"), [(30, 30), (27, 30), (0, 30), (1150, 1200)])
def test_accuracy_matches_the_exact_binomial_interval(right, films):
    labels = np.arange(films) % 2
    probs = np.eye(2)[np.where(np.arange(films) < right, labels, 1 - labels)]
    _, low, high = bootstrap(labels, probs, np.arange(films), 5000, 0).estimates()["accuracy"]
    assert (low, high) == pytest.approx(binomtest(right, films).proportion_ci(), abs=0.01)


def test_copies_of_a_film_do_not_narrow_the_interval():
    labels, probs, groups = simulate(np.random.default_rng(0), 40, 1, 2)
    once = bootstrap(labels, probs, groups, 500, 0).estimates()
    copied = bootstrap(labels.repeat(9), probs.repeat(9, 0), groups.repeat(9), 500, 0).estimates()
    assert copied["accuracy"] == pytest.approx(once["accuracy"])


def test_pairing_finds_a_difference_that_overlapping_intervals_hide():
    labels, probs, groups = simulate(np.random.default_rng(0), 400, 1, 1)
    worse = probs.copy()
    spoiled = np.flatnonzero(probs.argmax(1) == labels)[:12]
    worse[spoiled] = worse[spoiled, ::-1]
    one, other = (bootstrap(labels, own, groups, 2000, 0) for own in (probs, worse))
    assert one.estimates()["accuracy"].low < other.estimates()["accuracy"].high
    assert 0 < one.minus(other)["accuracy"].low < 0.03 < one.minus(other)["accuracy"].high
    assert one.minus(one)["accuracy"].low < 0 < one.minus(one)["accuracy"].high
