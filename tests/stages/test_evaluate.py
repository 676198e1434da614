import json
import os
import re
import shutil

import numpy as np
import pytest
from helpers import file_bytes, run_stages
from playwright.sync_api import sync_playwright
from sklearn.metrics import accuracy_score, roc_auc_score

from cxr_ray import CxrError, load_model, paths
from cxr_ray.config.params import validate
from cxr_ray.config.recipes import overlay
from cxr_ray.data import tables
from cxr_ray.report.page import REPORT
from cxr_ray.runtime.csv_files import write_csv
from cxr_ray.training import kept
from cxr_ray.training.saving import model_folder


def predictions(settings, name):
    table = tables.read_arrow(model_folder(settings, name) / "predictions.parquet").to_pandas()
    table = table.merge(tables.read_arrow(paths.SPLIT, ["image_id", "label"]).to_pandas())
    return table.assign(p=table["probs"].str[1], sick=table["label"] != "normal")


@pytest.mark.parametrize("name", ["cnn", "svm", "vote"])
def test_metrics_follow_from_the_stored_predictions(finished, name):
    scores, table = (
        json.loads(paths.METRICS.read_text())["models"][name],
        predictions(finished, name),
    )
    for subset, own in (("test", scores["test"]), ("external", scores["external"]["elsewhere"])):
        films = table[table["subset"] == subset].groupby("image_id")[["p", "sick"]].mean()
        assert own["auc"] == pytest.approx(roc_auc_score(films["sick"], films["p"]), abs=1e-4)
        assert own["accuracy_low"] <= own["accuracy"] <= own["accuracy_high"]
    val = table[table["subset"] == "val"]
    folds = [accuracy_score(rows["sick"], rows["p"] > 0.5) for _, rows in val.groupby("fold")]
    assert scores["cv"]["accuracy"] == pytest.approx(np.mean(folds), abs=1e-4)
    assert scores["cv"]["accuracy_sd"] == pytest.approx(np.std(folds, ddof=1), abs=1e-4)
    threshold = scores["operating_point"]["threshold"]
    assert np.mean(val[val["sick"]]["p"] >= threshold - 1e-4) >= 0.95


def test_a_vote_is_the_mean_of_its_members(finished):
    members = [predictions(finished, name)["p"] for name in finished.ensembles["vote"]]
    assert np.allclose(predictions(finished, "vote")["p"], np.mean(members, axis=0))


def test_metrics_hold_only_plain_scalars(finished):
    text = paths.METRICS.read_text()
    assert not re.search(r"\[|NaN|phantom|\.\d{5}", text)
    metrics = json.loads(text)
    assert metrics["data"]["synthetic"] is True
    assert set(metrics["audit"]) == {"border", "thumbnail", "file", "age", "sex", "view"}
    assert set(metrics["models"]["cnn"]["by"]) == {"view", "sex", "age"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_in_a_browser(finished, width):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 800})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(REPORT.resolve().as_uri())
        text = page.inner_text("body")
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert page.locator("#verdict").bounding_box()["y"] < 300
        assert page.locator("#comparison tbody tr").count() == 10
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") >= 15
        assert page.evaluate("[...document.images].every(i => i.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    for expected in (finished.classes[1], "synthetic", "Grad-CAM", "not a medical device"):
        assert expected in text
    assert "phantom-" not in text


@pytest.fixture
def linked_copy(finished_run, workspace):
    """Hard links to a finished run's files, as DVC makes to its cache, and a way to change it."""
    shutil.copytree(finished_run[0], workspace.with_name("cache"))
    shutil.copytree(workspace.with_name("cache"), ".", copy_function=os.link, dirs_exist_ok=True)
    return lambda **changes: validate(overlay(finished_run[1].model_dump(), changes))


def test_stages_run_by_hand_write_nothing_through_a_hard_link(linked_copy, workspace):
    before = file_bytes(workspace.with_name("cache"))
    run_stages(linked_copy(evaluate={"seed": 1}), "evaluate")
    others = linked_copy(sources={"sample": {"caps": {"normal": 40}}})
    run_stages(others, "prepare", "split", "audit")
    assert file_bytes(workspace.with_name("cache")) == before


@pytest.mark.parametrize(
    ("change", "stages"),
    [
        ({"split": {"seed": 1}}, ["split"]),
        ({"split": {"seed": 1}}, ["split", "audit"]),
        ({"split": {"folds": 3}}, ["split", "audit"]),
        ({"networks": {"cnn": {"epochs": 1}}}, []),
        ({"networks": {"other": {"input_size": 32}}}, []),
        ({"evaluate": {"operating_target": 0.5}}, []),
    ],
)
def test_stale_predictions_are_refused_with_the_remedy(linked_copy, change, stages):
    with pytest.raises(CxrError, match="run `dvc repro`"):
        run_stages(linked_copy(**change), *stages, "evaluate")


def test_a_new_operating_point_reaches_every_model_without_training(linked_copy, capsys):
    settings = linked_copy(evaluate={"operating_metric": "specificity", "operating_target": 1.0})
    before = {name: load_model(name).threshold for name in settings.model_names}
    kept.keep_for_new_threshold(settings)
    shutil.rmtree(paths.NETWORKS)  # as DVC does
    run_stages(settings, "train", "baselines", "evaluate")
    assert capsys.readouterr().out.count("not trained again") == 3
    for name, scores in json.loads(paths.METRICS.read_text())["models"].items():
        reported = scores["operating_point"]["threshold"]
        assert before[name] < load_model(name).threshold == pytest.approx(reported, abs=1e-4)


def test_the_terminal_has_sensitivity_specificity_and_the_majority_class(linked_copy, capsys):
    run_stages(linked_copy(), "evaluate")
    lines = capsys.readouterr().out.splitlines()
    scores = json.loads(paths.METRICS.read_text())["models"]["cnn"]["test"]
    assert "sensitivity" in lines[0] and "specificity" in lines[0]
    cells = next(line for line in lines if line.startswith("cnn")).split()[6:8]
    expected = [scores["sensitivity"], scores["specificity"]]
    assert list(map(float, cells)) == pytest.approx(expected, abs=1e-3)
    films = tables.read_arrow(paths.SPLIT).to_pandas().set_index("subset")["label"]
    majority = np.mean(films["test"] == films["cv"].mode()[0])
    assert next(line for line in lines if line.startswith("majority")).endswith(f"{majority:.3f}")


def test_the_report_holds_none_of_the_users_own_words(linked_copy):
    reasons = [
        "label maps to no class: Doe, Jane",
        "filtered out: name is 'Doe'",
        "folders name two classes: Doe and covid",
    ]
    write_csv(
        paths.REJECTS, ["source", "path", "reason"], [["sample", "a", own] for own in reasons]
    )
    source = {
        "url": "https://example.org/Doe/films.zip",
        "table": "Doe.csv",
        "columns": {"label": "Doe's reading"},
        "labels": {"Jane Doe has it": "normal"},
        "filters": {"name": ["Doe"]},
        "patient_pattern": "(Doe|Roe)",
    }
    run_stages(linked_copy(sources={"sample": source}), "evaluate")
    text = re.sub(r'"data:[^"]*"', "", REPORT.read_text())
    assert "Doe" not in text
    assert "label maps to no class" in text
    assert "leak of patients across the split is unknown" not in text
