import json
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import accuracy_score, roc_auc_score

from cxr_ray import paths, tables
from cxr_ray.models.store import model_folder
from cxr_ray.scoring.report import REPORT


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
    assert set(metrics["audit"]) == {"border", "thumbnail", "file"}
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
        assert page.locator("#comparison tbody tr").count() == 7
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") >= 15
        assert page.evaluate("[...document.images].every(i => i.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    for expected in (finished.classes[1], "synthetic", "Grad-CAM", "not a medical device"):
        assert expected in text
    assert "phantom-" not in text
