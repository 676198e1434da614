import numpy as np
import pytest
from helpers import small_params

from cxr_ray.config.evaluate import Evaluate
from cxr_ray.report.results import Results
from cxr_ray.scoring.cases import Cases
from cxr_ray.scoring.intervals import Estimate
from cxr_ray.scoring.scorecard import Scorecard
from cxr_ray.scoring.verdict import audit_verdict, with_model

QUIET = audit_verdict({"border": Estimate(0.5, 0.45, 0.55)}, 200)
EVEN, RARE = np.arange(500) % 2, (np.arange(500) % 21 == 0).astype(int)
NOISE = np.random.default_rng(0).random(500)
SKILLED = 0.7 * EVEN + 0.3 * NOISE


def card(labels, sick, outside=(), sick_outside=(), name="cnn"):
    count = len(labels) + len(outside)
    films = {
        "class": np.append(labels, outside).astype(int),
        "group_id": np.arange(count),
        "fold": np.arange(count) // 100,
        "subset": np.array(["cv"] * 400 + ["test"] * 100 + ["external"] * len(outside)),
        "source": np.full(count, "other"),
    }
    sick = np.append(sick, sick_outside)
    return Scorecard(name, Cases(films, np.column_stack([1 - sick, sick])), Evaluate(resamples=200))


@pytest.mark.parametrize(
    ("scores", "headline", "reason"),
    [
        ((EVEN, SKILLED), "No shortcut", "No external source"),
        ((EVEN, SKILLED, EVEN[:60], SKILLED[:60]), "No shortcut", "only the shortcuts"),
        ((EVEN, SKILLED, [1] * 30, [0.9] * 30), "No shortcut", "only the shortcuts"),
        ((EVEN, np.full(500, 0.6)), "learned nothing", "calls every film covid"),
        ((EVEN, NOISE), "learned nothing", "0.5 is chance"),
        ((EVEN, np.append(SKILLED[:400], NOISE[400:])), "test set", "1.00 in cross-validation"),
        ((EVEN, np.where(np.arange(500) % 10 == 1, 0, SKILLED)), "reach", "every film covid"),
        ((RARE, 0.2 * RARE + 0.1 * NOISE), "accuracy", "never finds covid"),
        ((EVEN, SKILLED, EVEN[:60], NOISE[100:160]), "elsewhere", "falls from 1.00"),
        ((EVEN, SKILLED, [1] * 30, [0.1] * 30), "elsewhere", "finds 0% of the covid films"),
        ((EVEN, SKILLED, [0] * 2, [0.9] * 2), "elsewhere", "finds 0% of the normal films"),
        ((EVEN, SKILLED, [1] * 30, [0.1, 0.9] * 15), "elsewhere", "finds 50% of the covid"),
        ((EVEN, SKILLED, EVEN[:60], SKILLED[:60] / 3), "elsewhere", "finds 0% of the covid"),
    ],
)
def test_the_verdict_on_a_model(scores, headline, reason):
    verdict = with_model(QUIET, card(*scores), ["normal", "covid"])
    assert headline in verdict.headline
    assert reason in verdict.reason
    assert verdict.alarm == (headline != "No shortcut")


@pytest.mark.parametrize(
    ("area", "groups"), [((0.91, 0.6, 0.99), 8), ((0.5, 0.3, 0.7), 8), ((0.7, 0.6, 0.79), 60)]
)
def test_too_few_films_clear_no_probe(area, groups):
    verdict = audit_verdict({"border": Estimate(*area)}, groups)
    assert verdict.alarm
    assert "too few films to tell" in verdict.headline


def test_a_model_that_never_finds_the_rare_class_does_not_lead():
    blind, finder = card(RARE, 0.1 * NOISE, name="blind"), card(RARE, 0.5 * RARE + 0.6 * NOISE)
    assert blind.cv["accuracy"] > finder.cv["accuracy"]
    results = Results(small_params(), {}, [], {"blind": blind, "cnn": finder}, {}, {})
    assert results.leader is finder
