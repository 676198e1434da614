import numpy as np
import pytest
from sklearn import metrics as reference

from cxr_ray.models.calibration import softmax
from cxr_ray.scoring.calibration import fit_calibration, operating_threshold
from cxr_ray.scoring.metrics import per_class, score, weighted_scores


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


@pytest.mark.parametrize("target", [0.7, 0.9, 1.0])
def test_the_operating_point_meets_its_target_at_the_least_cost(target):
    positive, probs = np.arange(200) % 2 == 0, np.random.default_rng(0).random(200)

    def rates(cut):
        return np.mean(probs[positive] >= cut), np.mean(probs[~positive] < cut)

    every = [rates(cut) for cut in (*probs, 1)]
    for metric, own in (("sensitivity", 0), ("specificity", 1)):
        met = [pair for pair in every if pair[own] >= target]
        best = max(met, key=lambda pair: (pair[1 - own], pair[own]))
        assert rates(operating_threshold(positive, probs, metric, target)) == best


@pytest.mark.parametrize("metric", ["sensitivity", "specificity"])
def test_a_model_that_passes_the_target_is_cut_at_the_prevalence(metric):
    probs = np.concatenate([np.linspace(0, 0.1, 149), [0.95, 0.05], np.linspace(0.9, 1, 49)])
    assert operating_threshold(np.arange(200) >= 150, probs, metric, 0.95) == 0.25


@pytest.mark.parametrize("shares", [[0.95, 0.05], [0.1, 0.9], [0.85, 0.1, 0.05]])
def test_calibration_undoes_class_weights_on_lopsided_data(shares):
    rng = np.random.default_rng(0)
    labels = rng.choice(len(shares), 8000, p=shares)
    # What a network learns under class weights: the odds for classes of equal size.
    logits = np.eye(len(shares))[labels] + rng.normal(size=(8000, len(shares)))
    # The second fold's model leans further to the last class.
    lean, folds = np.eye(len(shares))[-1], np.arange(4000) % 2
    fitted = fit_calibration(logits[:4000] + np.outer(folds, lean), labels[:4000], folds)
    probs, leaning = fitted.probabilities([logits[4000:], logits[4000:] + lean])
    assert np.abs(probs - leaning).mean() < 0.01
    assert probs.mean(axis=0) == pytest.approx(shares, abs=0.01)
    assert np.abs(probs - softmax(logits[4000:] + np.log(shares))).mean() < 0.01


@pytest.mark.parametrize("scale", [0.01, 3, 1e5])
def test_temperature_undoes_a_known_scale(scale):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_calibration(logits * scale, labels, 0 * labels).temperature == pytest.approx(
        scale, rel=0.06
    )


def test_a_small_perfect_set_does_not_license_certainty():
    labels = np.arange(20) % 2
    logits = 5.0 * np.eye(2)[labels]
    assert fit_calibration(logits, labels, 0 * labels).probabilities([logits])[
        0
    ].max() == pytest.approx(21 / 22, abs=1e-3)
