import json

import pytest
from helpers import run_stages, small_params

from cxr_ray import paths
from cxr_ray.scoring.intervals import Estimate
from cxr_ray.scoring.verdict import FINDINGS_FILE, Verdict, with_external


def audit(**sources):
    sources = {name: {"table": "metadata.csv", **source} for name, source in sources.items()}
    run_stages(small_params(sources=sources), "download", "prepare", "split", "audit")
    return json.loads((paths.AUDIT / FINDINGS_FILE).read_text())


def test_quiet_without_a_shortcut(finished):
    findings = json.loads((paths.AUDIT / FINDINGS_FILE).read_text())
    assert not findings["verdict"]["alarm"]
    assert findings["leaks"]["twin"] == {
        "known": 117,
        "groups": 3,
        "films": 6,
        "random_split_leak": pytest.approx(6 * 0.8 / 120),
    }


def test_fires_on_a_frame_that_only_one_class_has(ray_cluster, workspace):
    findings = audit(sample={"url": "sample?films=80&shortcut=1"})
    assert findings["verdict"]["alarm"]
    assert "border alone" in findings["verdict"]["reason"]
    assert "Do not take these scores" in str(Verdict(**findings["verdict"]))


def test_fires_when_the_source_gives_the_label_away(ray_cluster, workspace):
    findings = audit(
        **{
            label: {"url": f"sample?films=60&seed={seed}", "filters": {"label": [label]}}
            for seed, label in enumerate(["normal", "covid"])
        }
    )
    assert "name of the source (cross-validated AUC 1.00)" in findings["verdict"]["reason"]


def test_a_fall_on_external_films_raises_the_alarm():
    quiet, inside = Verdict(False, "Fine.", "None."), Estimate(0.99, 0.98, 1)
    assert with_external(quiet, "cnn", inside, {"other": Estimate(0.6, 0.4, 0.8)}).alarm
    assert not with_external(quiet, "cnn", inside, {"other": Estimate(0.95, 0.8, 1)}).alarm
