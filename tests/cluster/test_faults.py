"""Workers, nodes and the driver are killed, and the disk fills."""

import os
import shutil
import signal
import subprocess

import psutil
import pytest
from hosts import BUCKET, wait_until
from projects import Project, nodes_of

pytestmark = pytest.mark.cluster
SLOW_AUGMENT = {"factor": 40, "extra": {"GaussNoise": {"p": 1}, "CLAHE": {"p": 1}}}
SLOW_NETWORK = {"cnn": {"epochs": 70, "batch_size": 8}}
SHARDS = "data/augmented-unfinished/*/*.parquet"
CHECKPOINTS = ".cxr-ray/checkpoints/train/**/fold-?.pt"


@pytest.fixture(scope="module")
def unbroken(reference, tmp_path_factory):
    """What the slow settings give when nothing goes wrong."""
    folder = tmp_path_factory.mktemp("unbroken") / "project"
    project = Project(reference.hosts, shutil.copytree(reference.folder, folder, symlinks=True))
    project.change(networks=SLOW_NETWORK, augment=SLOW_AUGMENT)
    project.stage("train", "cnn", local=True).finish()
    project.stage("augment", local=True).finish()
    return project


def test_augment_outlives_a_worker_then_a_node_and_uses_a_new_one(project, unbroken, add_node):
    first = add_node()
    project.change(augment=SLOW_AUGMENT, cluster={"cpus": None})
    stage = project.stage("augment")
    stage.until(lambda: project.find(SHARDS))
    stage.until(lambda: first.kill("ray::Map"))
    written = len(project.find(SHARDS))
    stage.until(lambda: len(project.find(SHARDS)) > written + 1)
    project.hosts.remove_node(first)
    late = add_node(blind=True)
    assert late.address in nodes_of("augment", stage.finish())
    assert project.files("data/augmented") == unbroken.files("data/augmented")


def test_train_outlives_a_worker_then_a_node_from_s3(project, unbroken, add_node, hosts):
    one, other = add_node(blind=True), add_node(blind=True)
    project.change(networks=SLOW_NETWORK, cluster={"checkpoints": f"{BUCKET}/faults"})
    stage = project.stage("train", "cnn")
    stage.until(lambda: hosts.s3("print(s3.find('bucket/faults'))").count(".pt") == 2)
    assert one.kill("ray::RayTrainWorker")
    stage.until(lambda: stage.output.count("going on after") == 2)
    hosts.remove_node(other)
    output = stage.finish()
    assert output.count("going on after") >= 4
    assert nodes_of(r"fold \d", output) == {one.address}
    assert project.files("runs/networks/cnn") == unbroken.files("runs/networks/cnn")
    assert ".pt" not in hosts.s3("print(s3.find('bucket/faults'))")


def test_waiting_folds_move_to_a_node_that_joins(project, unbroken, add_node):
    first = add_node()
    project.change(networks=SLOW_NETWORK)
    stage = project.stage("train", "cnn")
    stage.until(lambda: "1 at a time" in stage.output)
    late = add_node(blind=True)
    assert nodes_of(r"fold \d", stage.finish()) == {first.address, late.address}
    assert project.files("runs/networks/cnn") == unbroken.files("runs/networks/cnn")


def test_losing_every_node_is_an_error_and_leaves_no_shards(project, add_node):
    node = add_node()
    project.change(augment=SLOW_AUGMENT, cluster={"wait_seconds": 3})
    stage = project.stage("augment")
    stage.until(lambda: project.find(SHARDS))
    project.hosts.remove_node(node)
    assert "no node has 1 CPU" in stage.finish(status=1, seconds=90)
    assert not project.find("data/augmented*")


def kill_driver(dvc):
    children = psutil.Process(dvc.pid).children(recursive=True)
    next(own for own in children if own.cmdline()[1:3] == ["-m", "cxr_ray"]).kill()


def press_ctrl_c(dvc):
    os.killpg(dvc.pid, signal.SIGINT)


@pytest.mark.parametrize("local", [False, True])
def test_an_ended_driver_leaves_nothing_running_and_the_next_run_goes_on(
    project, unbroken, add_node, hosts, local
):
    if not local:
        add_node(), add_node()
    project.change(networks=SLOW_NETWORK)
    saved = 0
    for end in (kill_driver, press_ctrl_c, subprocess.Popen.kill):
        before = set(hosts.head.pids())
        run = project.start("dvc", "repro", "train@cnn", local=local)
        saved = run.until(lambda saved=saved: newest_checkpoint(project, after=saved))
        end(run.process)
        assert "Traceback" not in run.finish(status=None, seconds=60)
        assert run.process.returncode
        wait_until(lambda before=before: not busy(set(hosts.head.pids()) - before), 90)
        hosts.settle()
        assert not project.find("runs/networks/cnn")
        saved = newest_checkpoint(project)
    assert "going on after" in project.start("dvc", "repro", "train@cnn", local=local).finish()
    assert project.files("runs/networks/cnn") == unbroken.files("runs/networks/cnn")
    assert not project.find(".cxr-ray/checkpoints/train/*")


def newest_checkpoint(project, after=0):
    newest = max((path.stat().st_mtime for path in project.find(CHECKPOINTS)), default=0)
    return newest if newest > after else 0


def busy(pids):
    """A standing cluster keeps idle workers, and one coordinator for all of its jobs."""
    rays_own = ("ray::IDLE", "ray::_AutoscalingCoordinatorActor")
    lines = (own.info["cmdline"] for own in psutil.process_iter(["cmdline"]) if own.pid in pids)
    return [line for line in lines if line and not line[0].startswith(rays_own)]


def test_a_killed_augment_leaves_no_shards_to_train_on(project):
    project.change(augment=SLOW_AUGMENT)
    stage = project.stage("augment", local=True)
    stage.until(lambda: project.find(SHARDS))
    stage.process.kill()
    assert "data/augmented is missing" in project.stage("train", "cnn", local=True).finish(1)


def test_a_full_disk_is_named_and_the_next_run_goes_on(project, unbroken, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "none", disk], check=True)
    try:
        small = Project(project.hosts, shutil.copytree(project.folder, disk / "p", symlinks=True))

        def fill():
            subprocess.run(["dd", "if=/dev/zero", f"of={disk}/full", "bs=1M"], capture_output=True)

        small.change(networks=SLOW_NETWORK)
        stage = small.stage("train", "cnn", local=True)
        stage.until(lambda: len(small.find(CHECKPOINTS)) == 2)
        fill()
        assert "could not be written: No space left" in stage.finish(1)
        (disk / "full").unlink()
        assert "going on after" in small.stage("train", "cnn", local=True).finish()
        assert small.files("runs/networks/cnn") == unbroken.files("runs/networks/cnn")

        small.change(augment=SLOW_AUGMENT | {"factor": 100})
        assert "the augmented shards need 0.1" in small.stage("augment", local=True).finish(1)
        small.change(augment={"factor": 20})
        stage = small.stage("augment", local=True)
        stage.until(lambda: small.find(SHARDS))
        fill()
        assert "No space left" in stage.finish(1)
        assert not small.find("data/augmented*")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
