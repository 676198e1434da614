import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import run_stages, small_params

from cxr_ray import CxrError, paths
from cxr_ray.cli import project
from cxr_ray.config import params
from cxr_ray.config.networks import Network
from cxr_ray.config.tune import Search
from cxr_ray.report.search import write_results
from cxr_ray.runtime.csv_files import read_csv
from cxr_ray.training.search_space import plan_trials


def plan(base, **search):
    return plan_trials("search", Search(network="cnn", **search), Network(**base))


def test_the_studys_table_needs_eight_runs_not_forty():
    space = {"optimizer": ["adam", "sgd"], "epochs": [100, 50]}
    assert [trial.read_at for trial in plan({}, space=space)] == [[50, 100]] * 2
    assert [trial.read_at for trial in plan({"schedule": "cosine"}, space=space)] == [
        [50],
        [100],
    ] * 2


def test_random_draws_are_seeded_and_distinct():
    search = {"strategy": "random", "samples": 5, "space": {"batch_size": list(range(1, 9))}}
    drawn = [trial.settings.batch_size for trial in plan({}, **search)]
    assert len(set(drawn)) == 5
    assert drawn == [trial.settings.batch_size for trial in plan({}, **search)]
    assert drawn != [trial.settings.batch_size for trial in plan({}, **search, seed=1)]


def test_a_setting_that_the_layers_ignore_is_refused():
    with pytest.raises(CxrError, match=r"space\.dense_units"):
        plan({"layers": ["flatten", "dense 8"]}, space={"dense_units": [4, 8]})


def test_the_best_trial_is_not_the_one_that_never_finds_the_rare_class(workspace):
    search = Search(network="cnn", space={"batch_size": [8, 16], "epochs": [1]})
    blind, finder = {"auc": 0.5, "accuracy": 0.95}, {"auc": 0.9, "accuracy": 0.85}
    records = [[own | {"loss": 0.2}] for own in (blind, finder)]
    write_results("grid", search, plan_trials("grid", search, Network()), records)
    assert (
        json.loads((paths.SEARCHES / "grid/best.json").read_text())["settings"]["batch_size"] == 16
    )


@pytest.fixture
def prepared(finished_run, workspace):
    shutil.copytree(finished_run[0] / "data", "data")
    return lambda **changes: small_params(classes=finished_run[1].classes, **changes)


def test_grid_search_then_adopt_then_train(prepared, capsys):
    space = {"optimizer": ["adam", "ftrl"], "dense_units": [8], "epochs": [1, 3]}
    settings = prepared(tune={"grid": {"network": "cnn", "space": space}}, cluster={"cpus": 1})
    Path("params.yaml").write_text("# mine\n" + params.render(settings))
    run_stages(settings, "tune")
    folder = paths.SEARCHES / "grid"
    table = read_csv(folder / "optimizers.csv")
    assert [list(row) for row in table] == [["epochs", "adam", "ftrl"]] * 2
    assert b"<svg" in (folder / "optimizers.svg").read_bytes()
    best = json.loads((folder / "best.json").read_text())
    assert best["auc"] == max(float(row["auc"]) for row in read_csv(folder / "trials.csv"))

    project.adopt("grid")
    assert Path("params.yaml").read_text().startswith("# mine\n")
    adopted = params.load()
    assert adopted.networks["cnn"] == settings.networks["cnn"].model_copy(update=best["settings"])
    run_stages(adopted, "tune", "train")
    assert "2 trials, 2 of them already done" in capsys.readouterr().out
    history = read_csv(paths.NETWORKS / "cnn/history.csv")
    kept = [
        min((row for row in history if row["fold"] == fold), key=lambda row: float(row["val_loss"]))
        for fold in "01"
    ]
    trained = np.mean([float(row["val_accuracy"]) for row in kept])
    assert trained == pytest.approx(best["accuracy"], abs=1e-4)


def test_random_search_prunes_and_outlives_a_diverging_trial(prepared):
    space = {
        "learning_rate": [1e30, 1e-9, 1e-8, 1e-7, 2e-3, 3e-3],
        "batch_size": [16],
        "epochs": [12],
    }
    search = {"network": "cnn", "strategy": "random", "folds": 1, "space": space}
    run_stages(prepared(tune={"random": search}, cluster={"cpus": 1}), "tune")
    trials = {
        float(row["learning_rate"]): row for row in read_csv(paths.SEARCHES / "random/trials.csv")
    }
    assert trials.pop(1e30)["status"] == "diverged"
    assert {row["status"] for row in trials.values()} == {"scored", "pruned"}
