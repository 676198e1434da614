import json

import pytest
from helpers import run_stages, save_film, small_params

from cxr_ray import paths
from cxr_ray.runtime.csv_files import write_csv
from cxr_ray.scoring.verdict import FINDINGS_FILE, Verdict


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
    assert findings["leaks"]["patient"]["random_split_leak"] is None
    assert findings["leak_summary"].endswith("across the split is unknown.")


def test_fires_when_the_source_gives_the_label_away(ray_cluster, workspace):
    findings = audit(
        **{
            label: {"url": f"sample?films=60&seed={seed}", "filters": {"label": [label]}}
            for seed, label in enumerate(["normal", "covid"])
        }
    )
    assert "name of the source (cross-validated AUC 1.00)" in findings["verdict"]["reason"]


def test_fires_when_age_sex_or_view_gives_the_label_away(ray_cluster, workspace, tmp_path):
    people = [["normal", "006M", "F", "AP"], ["covid", "70 yrs", "", "PA"]]
    rows = [[save_film(tmp_path / f"own/{k}.png", k).name, *people[k % 2]] for k in range(60)]
    write_csv(tmp_path / "own/metadata.csv", ["file", "label", "age", "sex", "view"], rows)
    columns = {key: key for key in ("age", "sex", "view")}
    reason = audit(own={"url": str(tmp_path / "own"), "columns": columns})["verdict"]["reason"]
    for probe in ("age", "sex", "the view"):
        assert f"{probe} alone (cross-validated AUC 1.00)" in reason
