import numpy as np
import pytest
from sklearn import metrics as reference

from cxr_ray.scoring.calibration import fit_temperature, softmax
from cxr_ray.scoring.metrics import operating_threshold, per_class, score, weighted_scores


def predictions(classes, count=300, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, count, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    # Whole-number logits make many ties.
    return labels, softmax(
        np.rint(rng.normal(size=(count, classes)) + 1.5 * np.eye(classes)[labels])
    )


def test_the_main_studys_figures_from_its_confusion_matrix():
    counts = [4482, 4452, 318, 348]
    scores = score(np.repeat([1, 0, 1, 0], counts), np.eye(2)[np.repeat([1, 0, 0, 1], counts)])
    published = {"accuracy": 0.930625, "sensitivity": 0.93375, "specificity": 0.9275}
    published |= {"precision": 0.92795, "f1": 0.93084, "mcc": 0.86127}
    assert {name: scores[name] for name in published} == pytest.approx(published, abs=1e-5)


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_agree_with_scikit_learn(classes, weighted):
    labels, probs = predictions(classes)
    weights = np.random.default_rng(1).random(300) if weighted else np.ones(300)
    called, given = probs.argmax(1), {"sample_weight": weights}
    binary = classes == 2
    averaged = given | {"average": "binary" if binary else "macro"}
    specificities = [
        reference.recall_score(labels != c, called != c, **given) for c in range(classes)
    ]
    expected = {
        "accuracy": reference.accuracy_score(labels, called, **given),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, called, **given),
        "sensitivity": reference.recall_score(labels, called, **averaged),
        "specificity": specificities[1] if binary else np.mean(specificities),
        "precision": reference.precision_score(labels, called, **averaged),
        "f1": reference.f1_score(labels, called, **averaged),
        "mcc": reference.matthews_corrcoef(labels, called, **given),
        "auc": reference.roc_auc_score(
            labels, probs[:, 1] if binary else probs, multi_class="ovr", **given
        ),
        "brier": reference.brier_score_loss(labels, probs, **given),
    }
    scores = weighted_scores(labels, probs, weights[None])
    assert {name: scores[name][0] for name in expected} == pytest.approx(expected)


def test_the_class_report_agrees_with_scikit_learn():
    labels, probs = predictions(3)
    report = reference.classification_report(labels, probs.argmax(1), output_dict=True)
    del report["accuracy"]
    for row, expected in zip(per_class(labels, probs), report.values(), strict=True):
        own = [row[name] for name in ("precision", "sensitivity", "f1", "support")]
        assert own == pytest.approx(list(expected.values()))


def test_ece_by_hand():
    probs = np.array([[0.05, 0.95]] * 4 + [[0.65, 0.35]] * 6)
    labels = np.array([1, 1, 1, 0, 0, 0, 0, 0, 0, 1])
    assert score(labels, probs)["ece"] == pytest.approx(0.4 * 0.2 + 0.6 * (5 / 6 - 0.65))


def test_one_class_leaves_some_metrics_undefined():
    scores = score(np.ones(4, int), np.eye(2)[[1, 1, 1, 0]])
    assert scores["sensitivity"] == 0.75
    assert np.isnan([scores[name] for name in ("specificity", "auc", "mcc")]).all()


@pytest.mark.parametrize("target", [0.5, 0.9, 1.0])
def test_the_operating_point_just_meets_its_target(target):
    positive, probs = np.arange(200) % 2 == 0, np.random.default_rng(0).random(200)
    cut = operating_threshold(positive, probs, "sensitivity", target)
    assert np.mean(probs[positive] >= cut) == pytest.approx(target)
    cut = operating_threshold(positive, probs, "specificity", target)
    assert np.mean(probs[~positive] < cut) == pytest.approx(target)


@pytest.mark.parametrize("scale", [0.01, 3, 1e5])
def test_temperature_undoes_a_known_scale(scale):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits * scale, labels) == pytest.approx(scale, rel=0.06)


def test_a_small_perfect_set_does_not_license_certainty():
    labels = np.arange(20) % 2
    logits = 5.0 * np.eye(2)[labels]
    assert softmax(logits, fit_temperature(logits, labels)).max() == pytest.approx(
        21 / 22, abs=1e-3
    )
