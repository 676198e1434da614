"""The same project on several nodes, with and without sight of its folder."""

import shutil

import pytest
from hosts import BUCKET
from projects import nodes_of
from safetensors.numpy import load

from cxr_ray.data import tables
from cxr_ray.runtime.csv_files import read_csv

pytestmark = pytest.mark.cluster


def test_every_node_works_and_the_bytes_are_a_local_runs(project, reference, add_node, hosts):
    both = {add_node().address, add_node(blind=True).address}
    project.change(cluster={"checkpoints": f"{BUCKET}/whole"})
    for folder in ("data", "runs", ".cxr-ray/checkpoints"):
        shutil.rmtree(project.folder / folder)
    doctor = project.start("cxr-ray", "doctor").finish()
    assert all(word in doctor for word in (*both, "direct", "relayed", "2 folds at a time"))

    output = project.start("dvc", "repro", "--force").finish()
    for title in ("prepare", "augment", "load", r"fold \d", "tune rates", "baselines"):
        assert nodes_of(title, output) == both, (title, output)
    for folder in ("data", "runs/networks", "runs/tune"):
        assert project.files(folder) == reference.files(folder)
    assert read_text(project, "metrics.json") == read_text(reference, "metrics.json")
    assert not project.find(".cxr-ray/checkpoints/**/*.*")
    kept = hosts.s3("print(*s3.find('bucket/whole'))").split()
    assert [key.rpartition("/")[2] for key in kept] == ["record.json"] * 2

    predict = ("cxr-ray", "predict", "pretrained", "--out")
    output = project.start(*predict, "spread.csv", *["data/raw/sample"] * 4).finish()
    assert nodes_of("predict", output) == both
    project.start(*predict, "local.csv", "data/raw/sample", local=True).finish()
    spread, local = (read_csv(project.folder / f"{name}.csv") for name in ("spread", "local"))
    assert [row["path"] for row in spread] == [row["path"] for row in local] * 4
    assert scores(spread) == pytest.approx(scores(local) * 4, abs=1e-4)


def read_text(project, name):
    return (project.folder / name).read_text()


def scores(rows):
    return [float(row["p_covid"]) for row in rows]


def test_with_a_shared_folder_no_pixels_pass_the_driver(project, add_node, hosts):
    add_node(), add_node()
    project.change(image={"size": 448})
    before = hosts.bytes_through_head()
    for stage in (["prepare"], ["split"], ["augment"], ["train", "cnn"], ["baselines"]):
        project.stage(*stage).finish()
    films = sum(path.stat().st_size for path in project.find("data/images/*"))
    assert hosts.bytes_through_head() - before < films / 4


def test_streamed_rows_train_the_same_weights(project, reference, add_node):
    add_node(), add_node(blind=True)
    project.change(cluster={"memory_gb": 0})
    assert "streaming them" in project.stage("train", "cnn").finish()
    assert project.files("runs/networks") == reference.files("runs/networks")
    assert not project.find(".cxr-ray/streamed/**/*.*")


@pytest.mark.parametrize("local", [False, True])
def test_one_fold_over_two_workers_learns_what_one_worker_does(project, add_node, local):
    # Adam and bfloat16 would blow rounding errors up.
    network = {"dropout": 0, "optimizer": "sgd", "learning_rate": 0.02, "precision": "float32"}

    def train(workers, local):
        project.change(networks={"cnn": network}, cluster={"workers_per_fold": workers})
        output = project.stage("train", "cnn", local=local).finish()
        folder = project.folder / "runs/networks/cnn"
        ids = list(tables.read_table(folder / "predictions.parquet")["image_id"])
        return output, ids, load((folder / "fold-1.safetensors").read_bytes())

    _, ids, expected = train(1, local=True)
    if not local:
        add_node(), add_node(blind=True)
    output, shared_ids, weights = train(2, local)
    assert "1 at a time on 2 CPU workers" in output
    assert shared_ids == ids
    for name, weight in weights.items():
        assert weight == pytest.approx(expected[name], abs=2e-4)
