"""What the first release stored opens whole, and predicts the same."""

import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, run_stages, shell

from cxr_ray import CxrError, load_model, paths, predict_files
from cxr_ray.config import params
from cxr_ray.data import tables

STORED = ROOT / "tests/fixtures/format-1"
EXPECTED = json.loads((STORED / "predictions.json").read_text())


@pytest.fixture
def old_project(workspace):
    shutil.copytree(STORED / "project", workspace, dirs_exist_ok=True)
    return params.load()


@pytest.mark.parametrize("name", EXPECTED)
def test_models_predict_the_same(old_project, name):
    rows = predict_files(name, STORED / "films")
    assert [row.path.name for row in rows] == list(EXPECTED[name])
    for row, expected in zip(rows, EXPECTED[name].values(), strict=True):
        assert list(row.probabilities.values()) == pytest.approx(expected, abs=1e-5)
        assert row.label == old_project.classes[np.argmax(expected)]


@pytest.mark.parametrize("name", EXPECTED)
def test_models_give_their_stored_predictions_for_the_stored_shards(old_project, name):
    model = load_model(name)
    rows = tables.read_table(model.folder / "predictions.parquet")
    films = tables.read_films(paths.IMAGES, list(rows["image_id"]))
    found = model.fold_probabilities(films)[rows["fold"], np.arange(len(films))]
    assert found == pytest.approx(np.stack(list(rows["probs"])), abs=1e-4)


def test_every_setting_keeps_its_value(old_project):
    def within(old, new):
        if isinstance(old, dict):
            return all(within(value, new[key]) for key, value in old.items())
        return old == new

    assert within(params.read_yaml(params.PARAMS), old_project.model_dump())


def test_the_tables_give_the_same_scores(old_project):
    before = json.loads(paths.METRICS.read_text())
    run_stages(old_project, "audit", "evaluate")
    after = json.loads(paths.METRICS.read_text())
    assert after["data"]["split_fingerprint"] == before["data"]["split_fingerprint"]
    for name in EXPECTED:
        for section in ("cv", "test"):
            assert after["models"][name][section] == pytest.approx(
                before["models"][name][section], abs=2e-4
            )


def held_out():
    films = tables.read_table(paths.SPLIT)
    return set(films["image_id"][films["subset"] == "test"])


def test_the_test_set_is_kept_through_an_upgrade_and_more_films(old_project, ray_cluster):
    before = held_out()
    shell("cxr-ray", "upgrade")
    assert paths.PIPELINE.read_bytes() == (ROOT / "dvc.yaml").read_bytes()
    assert params.load() == old_project
    shutil.rmtree("data")
    params.PARAMS.write_text(params.PARAMS.read_text().replace("films=60", "films=61"))
    run_stages(params.load(), "download", "prepare", "split")
    assert before <= held_out()
    assert len(held_out() - before) <= 1


def test_a_clone_without_its_tables_gets_the_same_test_set_or_is_told(old_project):
    before, manifest = held_out(), tables.read_arrow(paths.MANIFEST)
    paths.SPLIT.unlink()
    tables.write_arrow(paths.MANIFEST, manifest[1:])
    with pytest.raises(CxrError, match="dvc pull"):
        run_stages(old_project, "split")
    tables.write_arrow(paths.MANIFEST, manifest)
    run_stages(old_project, "split")
    assert held_out() == before
