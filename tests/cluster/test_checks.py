"""What a cluster cannot do is refused, with the cause."""

import pytest
from hosts import HEAD

pytestmark = pytest.mark.cluster


def refusal(command):
    output = command.finish(status=1, seconds=60)
    assert "Traceback" not in output
    return output


def test_a_cluster_that_cannot_be_joined(project):
    assert "Connection refused" in refusal(project.stage("augment", RAY_ADDRESS=f"{HEAD}:1"))
    assert "HOST:PORT" in refusal(project.stage("augment", RAY_ADDRESS=f"ray://{HEAD}:10001"))
    assert "with its token" in refusal(project.stage("augment", RAY_AUTH_TOKEN="wrong"))


def test_missing_resources(project, add_node):
    assert "no CPU to run on" in refusal(project.stage("prepare"))
    add_node()
    project.change(cluster={"device": "gpu"})
    assert "1 CPU and 0 GPU to use" in refusal(project.stage("prepare"))
    project.change(cluster={"device": "auto", "workers_per_fold": 2})
    assert "a fold needs 2 CPU" in refusal(project.stage("train", "cnn"))


def test_a_cluster_that_another_job_fills(project, add_node):
    add_node()
    script = (
        "import ray, time; ray.init(); ray.get(ray.util.placement_group([{'CPU': 1}]).ready()); "
        "print('holding'); time.sleep(120)"
    )
    other = project.start("python", "-c", script)
    other.until(lambda: "holding" in other.output)
    project.change(cluster={"wait_seconds": 2})
    assert "Nodes are busy" in refusal(project.stage("train", "cnn"))
    other.process.kill()


def test_the_doctor_names_each_nodes_problem(project, add_node, tmp_path):
    (newer := tmp_path / "site/pillow-99.0.dist-info").mkdir(parents=True)
    (newer / "METADATA").write_text("Name: pillow\nVersion: 99.0\n")
    node = add_node(
        options=["--num-gpus=1"], PYTHONPATH=str(newer.parent), AWS_SECRET_ACCESS_KEY="wrong"
    )
    project.change(cluster={"checkpoints": "s3://bucket/doctor"})
    output = refusal(project.start("cxr-ray", "doctor"))
    assert f"node {node.address} has pillow 99.0" in output
    assert f"on node {node.address}, cluster.checkpoints: cannot use" in output
    assert "(1 CPU, 1 GPU)" in output
    assert "pillow 99.0" in refusal(project.stage("augment"))


def test_folds_are_placed_on_a_shared_gpu(project, add_node):
    import torch

    if torch.cuda.is_available():
        pytest.skip("the GPU in this test is one that Ray is told of, and torch must not find")
    add_node(options=["--num-gpus=1", "--num-cpus=2"])
    project.change(cluster={"folds_per_gpu": 2})
    output = refusal(project.stage("train", "cnn"))
    assert "2 at a time on 2 GPU workers" in output
    assert "a GPU that torch cannot use" in output
    assert "its torch finds none" in refusal(project.start("cxr-ray", "doctor"))
