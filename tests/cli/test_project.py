from pathlib import Path

import pytest
from helpers import commit_all, file_bytes, save_film, shell

from cxr_ray import CxrError
from cxr_ray.cli import project
from cxr_ray.config import params
from cxr_ray.config.recipes import recipe_names


@pytest.mark.parametrize(
    "taken", ["params.yaml", ".gitignore", "data/images/mine.png", "metrics.json"]
)
def test_init_overwrites_nothing(tmp_path, taken):
    (tmp_path / taken).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / taken).write_text("mine")
    with pytest.raises(CxrError, match="overwrites nothing"):
        project.init(tmp_path, None, None, [])
    assert file_bytes(tmp_path) == {taken: b"mine"}


def test_init_commits_only_its_own_files_even_without_a_git_identity(workspace, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    Path("notes.txt").write_text("mine")
    project.init(workspace, None, None, [])
    assert shell("git", "status", "--short").stdout == "?? notes.txt\n"
    assert shell("git", "check-ignore", "dvc_plots/index.html").stdout


def test_of_two_class_folders_the_sick_one_is_positive(tmp_path):
    for name in ("train/COVID/a.png", "test/covid/b.png", "train/Normal/c.png", "masks/c.png"):
        save_film(tmp_path / "films" / name, 0)
    project.init(tmp_path / "project", None, tmp_path / "films", [])
    assert params.load(tmp_path / "project/params.yaml").classes == ["Normal", "COVID"]


def test_a_refused_init_leaves_no_folder(tmp_path):
    with pytest.raises(CxrError, match="no folder or file"):
        project.init(tmp_path / "new", "binary-cnn", None, ["radiography=/absent"])
    with pytest.raises(CxrError, match="radiography, actualmed"):
        project.init(tmp_path / "new", "binary-cnn", None, ["typo=/absent"])
    assert not (tmp_path / "new").exists()


def test_use_keeps_uncommitted_settings(workspace, tmp_path):
    project.init(workspace, None, None, [])
    (tmp_path / "copy").mkdir()
    project.use("transfer", [])
    project.use("binary-cnn", ["radiography=../copy"])
    assert params.load().sources["radiography"].url == str(tmp_path / "copy")
    edited = Path("params.yaml").read_text().replace("cpus: null", "cpus: 3")
    Path("params.yaml").write_text(edited)
    with pytest.raises(CxrError, match="uncommitted"):
        project.use("sample", [])
    assert Path("params.yaml").read_text() == edited
    commit_all(workspace)
    project.use("sample", [])
    assert (list(params.load().sources), params.load().cluster.cpus) == (["sample"], 3)


def test_use_alone_lists_the_recipes():
    listing = shell("cxr-ray", "use").stdout
    assert [line for line in listing.splitlines() if line[0] != " "] == recipe_names()
    assert listing.count("Needs: ") == len(recipe_names())
