"""Sharing results through S3, and comparing them, with DVC's own commands."""

import json
import re

import pytest
from helpers import commit_all, shell
from hosts import BUCKET
from projects import Project

pytestmark = pytest.mark.cluster


def dvc(project, *words):
    return project.start("dvc", *words, local=True).finish()


def dvc_json(project, *words):
    return json.loads(dvc(project, *words, "--json"))


@pytest.fixture
def committed(project):
    """With a network taken out, whose folder must not set this copy apart from a clone."""
    shell("git", "config", "user.name", "test", cwd=project.folder)
    shell("git", "config", "user.email", "test@example.org", cwd=project.folder)
    dvc(project, "remote", "add", "--default", "team", f"{BUCKET}/dvc")
    project.change(networks={"pretrained": None}, tune={"rates": None})
    assert "pretrained is not in params.yaml" in dvc(project, "repro")
    assert project.find("runs/removed/pretrained-*/model.json")
    commit_all(project.folder)
    return project


def test_a_fresh_clone_pulls_the_results_and_computes_nothing(committed, tmp_path):
    dvc(committed, "push")
    shell("git", "clone", committed.folder, tmp_path / "clone")
    clone = Project(committed.hosts, tmp_path / "clone")
    dvc(clone, "pull")
    assert re.findall(r"Running stage '(.+)':", dvc(clone, "repro")) == ["link"]
    for folder in ("data", "runs/networks", "reports"):
        assert clone.files(folder) == committed.files(folder)
    assert dvc_json(clone, "status") == {}
    assert not shell("git", "status", "--porcelain", cwd=clone.folder).stdout


def test_experiments_and_diffs_between_commits(committed, add_node):
    add_node(blind=True)
    rate = "networks.cnn.learning_rate"
    dvc(committed, "exp", "run", "--queue", "--name", "queued", "-S", f"{rate}=0.003")
    output = committed.start("dvc", "exp", "run", "--run-all").finish()
    assert "queued" in dvc(committed, "exp", "list"), output
    assert "train@cnn" in output and "Running stage 'augment'" not in output
    changed = dvc_json(committed, "exp", "diff", "HEAD", "queued")
    assert changed["params"]["params.yaml"][rate]["new"] == 0.003
    assert "models.cnn.test.brier" in changed["metrics"]["metrics.json"]

    dvc(committed, "exp", "run", "-S", f"{rate}=0.0001")
    commit_all(committed.folder)
    brier = dvc_json(committed, "metrics", "diff", "HEAD~", "HEAD")["metrics.json"]
    assert brier["models.cnn.test.brier"]["diff"]
    plots = dvc_json(committed, "plots", "diff", "HEAD~", "HEAD")
    assert not plots.get("errors")
    assert {len(plot["revisions"]) for (plot,) in plots["data"].values()} == {2}
