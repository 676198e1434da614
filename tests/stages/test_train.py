import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import run_stages, small_params, user_environment

from cxr_ray import CxrError, paths
from cxr_ray.config import params
from cxr_ray.runtime.csv_files import read_csv


def test_a_killed_run_resumes_and_a_changed_one_starts_afresh(ray_cluster, workspace, capsys):
    network = {"epochs": 50, "patience": None, "batch_size": 8}
    settings = small_params(networks={"cnn": network})
    run_stages(settings, "download", "prepare", "split", "augment")
    Path("params.yaml").write_text(params.render(settings))
    command = [sys.executable, "-m", "cxr_ray", "train", "cnn"]
    process = subprocess.Popen(command, env=user_environment())
    while len(list(paths.CHECKPOINTS.rglob("fold-?.pt"))) < 2:
        assert process.poll() is None
        time.sleep(0.05)
    for victim in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)][::-1]:
        if victim.is_running():
            os.kill(victim.pid, signal.SIGKILL)
    process.wait()
    assert not paths.NETWORKS.exists()
    shutil.copytree(paths.CHECKPOINTS, "interrupted")

    run_stages(settings, "train")
    assert "going on after" in capsys.readouterr().out
    history = read_csv(paths.NETWORKS / "cnn/history.csv")
    assert [int(row["epoch"]) for row in history] == [*range(1, 51)] * 2
    assert not list(paths.CHECKPOINTS.rglob("*.pt"))

    shutil.copytree("interrupted", paths.CHECKPOINTS, dirs_exist_ok=True)
    run_stages(small_params(networks={"cnn": network | {"epochs": 1, "seed": 1}}), "train")
    assert "going on after" not in capsys.readouterr().out
    assert len(read_csv(paths.NETWORKS / "cnn/history.csv")) == 2


def test_one_folds_error_stops_the_others_and_names_the_setting(finished_run, workspace):
    shutil.copytree(finished_run[0] / "data", "data")
    network = {"learning_rate": 1e30}
    settings = small_params(classes=finished_run[1].classes, networks={"cnn": network})
    with pytest.raises(CxrError, match=r"networks\.cnn\.learning_rate: the loss diverged"):
        run_stages(settings, "train")
    assert not paths.NETWORKS.exists()
