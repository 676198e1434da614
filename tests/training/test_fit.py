import sys

import numpy as np
import pytest
import torch
from helpers import shell

from cxr_ray import CxrError
from cxr_ray.config.networks import Network
from cxr_ray.models.architectures import Classifier
from cxr_ray.training.fit import Fit, Fold
from cxr_ray.training.rows import Rows
from cxr_ray.training.team import Team

FOLD = Fold(0, np.arange(65).reshape(13, 5), np.arange(65, 100))
CPU = torch.device("cpu")
# The last batch has two rows, so one worker in three gets none.
SHARED = {"layers": ["conv 4", "pool", "flatten", "dense 4 l2=0.1"], "batch_size": 9, "epochs": 2}
SHARED["precision"] = "float32"  # bfloat16 rounds each worker's share of a gradient


def make_fit(signal=60, positive_share=0.5, checkpoint=None, team=None, **changes):
    rng = np.random.default_rng(0)
    labels = (rng.random(100) < positive_share).astype(np.intp)
    pixels = (rng.integers(0, 180, (100, 8, 8)) + signal * labels[:, None, None]).astype(np.uint8)
    defaults = {"input_size": 8, "epochs": 6, "batch_size": 8, "learning_rate": 0.01}
    layers = ["conv 8", "pool", "dropout", "flatten", "dense"]
    settings = Network(**{"layers": layers} | defaults | changes)
    rows = Rows([pixels[:30], pixels[30:]], labels, CPU)
    return Fit(Classifier(settings, 2), settings, rows, FOLD, checkpoint, team)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_it_learns(precision):
    assert list(make_fit(precision=precision, epochs=12).epochs())[-1]["val_accuracy"] > 0.9


def test_early_stopping_keeps_the_best_weights():
    fit = make_fit(signal=0, epochs=200, patience=4)
    losses = [epoch["val_loss"] for epoch in fit.epochs()]
    assert len(losses) == np.argmin(losses) + 1 + 4
    labels = torch.from_numpy(fit.rows.labels[FOLD.val])
    kept = torch.nn.functional.cross_entropy(fit.logits(FOLD.val), labels)
    assert kept.item() == pytest.approx(min(losses))


def test_each_row_is_seen_once_an_epoch_and_plain_epochs_see_originals():
    fit, batches = make_fit(epochs=2, plain_epochs=1), []
    gather = fit.rows.batch
    fit.rows.batch = lambda rows: batches.append(rows) or gather(rows)
    for _, expected in zip(fit.epochs(), (FOLD.train.ravel(), FOLD.train[:, 0]), strict=True):
        assert sorted(np.concatenate(batches)) == [*expected, *FOLD.val]
        assert min(map(len, batches)) > 1
        batches.clear()
    assert fit.done == 1


def test_short_epochs_take_each_films_rows_in_turn():
    epochs = [FOLD.training_rows(Network(rows_per_film=1), epoch) for epoch in range(5)]
    assert all(sorted(rows // 5) == list(range(13)) for rows in epochs)
    assert sorted(np.concatenate(epochs)) == list(range(65))


@pytest.mark.parametrize("stop_at", [3, 9, 21])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, stop_at):
    settings = {"schedule": "one-cycle", "plain_epochs": 2, "weight_decay": 0.1}
    unbroken = make_fit(**settings)
    expected = list(unbroken.epochs())
    broken, steps = make_fit(checkpoint=tmp_path / "state.pt", **settings), []

    def on_step():
        steps.append(None)
        broken.next_save = 0
        if len(steps) == stop_at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(broken.epochs(on_step))
    resumed = make_fit(checkpoint=tmp_path / "state.pt", **settings)
    assert resumed.seen > 0
    assert list(resumed.epochs()) == expected
    assert torch.equal(resumed.logits(FOLD.val), unbroken.logits(FOLD.val))


def test_class_weights_lift_the_rare_class():
    def mean_probability(weighted):
        fit = make_fit(0, 0.15, class_weights=weighted, patience=None, epochs=3, batch_size=16)
        list(fit.epochs())
        return fit.logits(FOLD.val).softmax(1)[:, 1].mean()

    assert mean_probability(True) > mean_probability(False) + 0.15


def test_divergence_is_an_error():
    with pytest.raises(CxrError, match="diverged"):
        list(make_fit(optimizer="sgd", learning_rate=1e30).epochs())


def test_the_loop_imports_neither_ray_nor_dvc_nor_pydantic():
    script = (
        "import sys, cxr_ray.training.fit; print({'ray', 'dvc', 'pydantic'} & set(sys.modules))"
    )
    assert shell(sys.executable, "-c", script).stdout.strip() == "set()"


def team_member(rank, folder):
    team = Team(CPU, torch.distributed.FileStore(str(folder / "store"), 3), rank, 3)
    fit, seen = make_fit(team=team, **SHARED), []
    gather = fit.rows.batch
    fit.rows.batch = lambda rows: seen.extend(rows.tolist()) or gather(rows)
    history = list(fit.epochs())
    torch.save((history, list(seen), fit.logits(FOLD.val)), folder / f"{rank}.pt")


def test_a_team_sees_each_row_once_and_learns_what_one_worker_does(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(team_member, (tmp_path,), nprocs=3)
    histories, seen, logits = zip(
        *(torch.load(tmp_path / f"{k}.pt") for k in range(3)), strict=True
    )
    alone = make_fit(**SHARED)
    assert histories[0] == histories[2] == [pytest.approx(e, abs=1e-4) for e in alone.epochs()]
    assert sorted(np.concatenate(seen)) == sorted([*range(100)] * 2)
    torch.testing.assert_close(logits[1], alone.logits(FOLD.val), atol=1e-4, rtol=1e-4)
