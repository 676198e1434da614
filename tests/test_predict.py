import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import save_film, shell
from pydicom.data import get_testdata_file

from cxr_ray import CxrError, load_model, paths, predict, predict_files, read_radiograph
from cxr_ray.cli.predict import command
from cxr_ray.data import tables
from cxr_ray.data.films import load_films
from cxr_ray.models.export import export_onnx
from cxr_ray.runtime.csv_files import read_csv
from cxr_ray.scoring.cases import cases_of
from cxr_ray.training.saving import model_folder


def stored_test_predictions(settings, name):
    predictions = tables.read_table(model_folder(settings, name) / "predictions.parquet")
    cases = cases_of(name, predictions, load_films(settings.classes)).subset("test")
    return [(paths.RAW / "sample" / path).resolve() for path in cases.films["path"]], cases.probs


def reported_threshold(name):
    return json.loads(paths.METRICS.read_text())["models"][name]["operating_point"]["threshold"]


def probabilities(predictions):
    return np.array([list(row.probabilities.values()) for row in predictions])


@pytest.mark.parametrize("name", ["cnn", "random-forest", "svm", "vote"])
def test_a_copied_model_reproduces_the_test_predictions(finished, name, tmp_path, monkeypatch):
    files, expected = stored_test_predictions(finished, name)
    shutil.copytree(model_folder(finished, name), tmp_path / "copy")
    monkeypatch.chdir(tmp_path)
    assert probabilities(predict_files("copy", files)) == pytest.approx(expected, abs=1e-4)
    suffixes = {path.suffix for path in tmp_path.rglob("*.*")}
    assert suffixes <= {".json", ".safetensors", ".skops", ".csv", ".parquet"}


@pytest.mark.parametrize("name", ["cnn", "svm", "vote"])
def test_a_copied_model_calls_films_at_the_reported_threshold(finished, name, tmp_path):
    copy = shutil.copytree(model_folder(finished, name), tmp_path / "copy")
    threshold = load_model(copy).threshold
    assert threshold == pytest.approx(reported_threshold(name), abs=1e-4)
    rows = predict_files(copy, paths.RAW / "sample")
    sick = probabilities(rows)[:, 1]
    assert [row.label for row in rows] == [finished.classes[int(p >= threshold)] for p in sick]
    assert ((sick >= threshold) != (sick > 0.5)).any()


@pytest.mark.parametrize(
    "content", ["file,label\na.png,covid\n", "path,class,p_a,p_b,error,my notes\n", "\0\xff"]
)
def test_only_our_own_files_are_overwritten(finished, tmp_path, content):
    film, csv, onnx = save_film(tmp_path / "a.png", 0), tmp_path / "a.csv", tmp_path / "a.onnx"
    for _ in range(2):
        assert command("cnn", [film], csv, None) == 0
    for path in (csv, onnx):
        path.write_text(content)
    with pytest.raises(CxrError, match="predict did not write it"):
        command("cnn", [film], csv, None)
    with pytest.raises(CxrError, match="export did not write it"):
        export_onnx("cnn", onnx)
    assert csv.read_text() == onnx.read_text() == content


def test_a_large_folder_goes_through_ray_with_the_same_result(finished, monkeypatch):
    folder = paths.RAW / "sample"
    expected = predict_files("cnn", folder)
    monkeypatch.setattr(predict, "RAY_FROM", 100)
    monkeypatch.setattr(predict, "_FILES_PER_TASK", 50)
    spread = predict_files("cnn", folder)
    assert [row.path for row in spread] == [row.path for row in expected]
    assert probabilities(spread) == pytest.approx(probabilities(expected), abs=1e-5)


def test_onnx_runtime_agrees(finished, tmp_path):
    files, expected = stored_test_predictions(finished, "cnn")
    session = onnxruntime.InferenceSession(export_onnx("cnn", tmp_path / "cnn.onnx"))
    films = np.stack([read_radiograph(file, 64) for file in files])
    for count in (1, len(films)):
        outputs = session.run(None, {"films": films[:count]})[0]
        assert outputs == pytest.approx(expected[:count], abs=2e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == finished.classes
    threshold = json.loads(session.get_modelmeta().custom_metadata_map["threshold"])
    assert threshold == pytest.approx(reported_threshold("cnn"), abs=1e-4)
    assert sys.prefix.encode() not in (tmp_path / "cnn.onnx").read_bytes()


def test_the_command_scores_what_it_can_and_fails_for_the_rest(finished, tmp_path):
    save_film(tmp_path / "=1+1.png", 0)
    save_film(tmp_path / "more/a.jpg", 1)
    (tmp_path / "more/b.png").touch()
    (tmp_path / "more/.DS_Store").touch()
    shutil.copy(get_testdata_file("test-SR.dcm", download=False), tmp_path / "more")
    model = (paths.NETWORKS / "cnn").resolve()
    options = ["--out", "out.csv", "--grad-cam", "cams"]
    result = shell(
        *("cxr-ray", "predict", model, "=1+1.png", "more", *options),
        cwd=tmp_path,
        check=False,
        PYTHONPROFILEIMPORTTIME="1",
    )
    assert result.returncode == 1
    assert "1 of 3 files could not be read" in result.stdout
    assert " ray\n" not in result.stdout
    rows = read_csv(tmp_path / "out.csv")
    assert [(row["path"], row["error"]) for row in rows] == [
        ("'=1+1.png", ""),
        ("more/a.jpg", ""),
        ("more/b.png", "empty file"),
    ]
    assert {row["class"] for row in rows[:2]} <= {"normal", f"'{finished.classes[1]}"}
    assert len(list((tmp_path / "cams").glob("*.png"))) == 2


def test_models_that_cannot_be_opened(finished, tmp_path):
    with pytest.raises(CxrError, match="cnn, random-forest, svm, vote"):
        load_model("absent")
    copy = Path(shutil.copytree(paths.NETWORKS / "cnn", tmp_path / "copy"))
    (copy / "fold-1.safetensors").write_bytes(b"cut")
    with pytest.raises(CxrError, match="incomplete or damaged"):
        load_model(copy)
    (copy / "model.json").write_text('{"format_version": 3}')
    with pytest.raises(CxrError, match="newer cxr-ray"):
        load_model(copy)
