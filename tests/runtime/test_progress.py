import re
import shutil
import sys
import time

import pytest
from helpers import run_stages, small_params

from cxr_ray import paths
from cxr_ray.runtime.csv_files import read_csv
from cxr_ray.runtime.progress import progress_bar


@pytest.fixture
def wait(monkeypatch):
    """Moves a clock that only the test moves."""
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    return lambda seconds: now.append(now.pop() + seconds)


@pytest.mark.parametrize("terminal", [False, True])
def test_start_up_counts_toward_no_rate_or_estimate(wait, capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with progress_bar("train", 4000, "img") as bar:
        wait(100)
        for _ in range(40):
            wait(1)
            bar.update(50)  # two workers
            bar.update(50)
    output = capsys.readouterr().err
    estimates = re.findall(r"(\d+)/4000 \[.*?<(\d+):(\d+), *([\d.]+)img/s", output)
    assert len(estimates) >= 2
    for done, minutes, seconds, rate in estimates[-20:]:
        assert float(rate) == pytest.approx(100, rel=0.05)
        assert 60 * int(minutes) + int(seconds) == pytest.approx(40 - int(done) / 100, abs=2)
    assert output.rstrip().endswith("4000/4000 [02:20, 100.00img/s]")
    if not terminal:
        assert re.fullmatch(r"(train: +\d+% \d+/4000 \[[ -~]+\]\n){4,6}", output)


def test_resumed_work_counts_toward_no_rate(wait, capsys):
    with progress_bar("download", 1000, "B", initial=400) as bar:
        for step in range(10):
            wait(1)
            bar.update(10)
            bar.skip(500 * (step == 5))
    assert capsys.readouterr().err.endswith("100% 1000/1000 [00:10, 10.00B/s]\n")


def test_one_burst_gives_no_rate(wait, capsys):
    with progress_bar("prepare", 8, "shard") as bar:
        wait(7)
        for _ in range(8):
            wait(0.01)
            bar.update()
    assert capsys.readouterr().err.endswith("prepare: 100% 8/8 [00:07]\n")


def test_train_does_not_count_epochs_that_never_ran(finished_run, workspace, capsys):
    shutil.copytree(finished_run[0] / "data", "data")
    network = {"epochs": 10_000, "patience": 1, "learning_rate": 0.01}
    settings = small_params(classes=finished_run[1].classes, networks={"cnn": network})
    run_stages(settings, "train")
    closing = capsys.readouterr().err.splitlines()[-1]
    done, thousands = re.match(r"train cnn: 100% ([\d.]+)(k?)/\1\2 ", closing).groups()
    epochs = len(read_csv(paths.NETWORKS / "cnn/history.csv"))
    # An epoch is three variants of half of the 96 cross-validation films.
    assert float(done) * (1000 if thousands else 1) == pytest.approx(epochs * 3 * 48, rel=0.1)
