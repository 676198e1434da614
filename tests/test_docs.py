"""The docs' examples, run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import openpyxl
import pytest
from helpers import ROOT, SMALL, film, save_film, shell
from ruamel.yaml import YAML

from cxr_ray import paths
from cxr_ray.cli import _parser
from cxr_ray.config import params
from cxr_ray.config.recipes import overlay
from cxr_ray.data import tables
from cxr_ray.imaging.augmentation import Augmenter
from cxr_ray.runtime.yaml_files import editing
from cxr_ray.training.search_space import plan_trials

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_commands_and_links(page):
    settings = SMALL | {"image": {}}
    for example in examples(page, "yaml"):
        settings = overlay(settings, YAML(typ="safe").load(example))
        valid = params.validate(settings)
        assert Augmenter(valid.augment).variant(film(0), "a", 1).shape == film(0).shape
        for name, search in valid.tune.items():
            assert plan_trials(name, search, valid.networks[search.network])
    for line in "".join(examples(page, "sh")).splitlines():
        if line.startswith("cxr-ray "):
            assert _parser().parse_args(shlex.split(line, comments=True)[1:]).command
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_python_example(finished_run, workspace, capsys):
    Path("runs").symlink_to(finished_run[0] / "runs")
    shutil.copy(save_film(Path("more-films/a.png"), 0), "film.dcm")
    (example,) = examples(ROOT / "docs/predict.md", "python")
    exec(example)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["film.dcm", "more-films/a.png", "['normal',"]


def test_the_sources_example_under_dvc_with_every_other_key_left_out(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Image", "Finding", "MRN", "View"])
    for seed, finding in enumerate(["COVID-19", "No finding", "COVID negative", 1, None] * 8):
        save_film(tmp_path / f"hospital/{seed}.png", seed)
        book.active.append([f"{seed}.png", finding, seed, "PA"])
    book.save(tmp_path / "hospital/labels.xlsx")
    shutil.make_archive(tmp_path / "hospital", "zip", tmp_path / "hospital")
    save_film(tmp_path / "other-hospital/covid/a.png", 100)
    project = tmp_path / "project"
    shell("cxr-ray", "init", project)
    example = examples(ROOT / "docs/data.md", "yaml")[0].replace("/data/", f"{tmp_path}/")
    example = example.replace("No finding: normal", "No finding: normal, 1.0: covid, null: normal")
    (project / "params.yaml").write_text(f"# mine\n{example}networks: {{cnn: {{}}}}\n")
    before = params.load(project / "params.yaml")

    shell("dvc", "repro", "split", cwd=project)
    films = tables.read_table(project / paths.SPLIT)
    assert [sum(films["label"] == label) for label in before.classes] == [16, 17]
    assert params.load(project / "params.yaml") == before
    assert (project / "params.yaml").read_text().startswith("# mine\n")
    with editing(project / "params.yaml") as document:
        del document["image"], document["tune"], document["sources"]["hospital"]["checksum"]
    output = shell("dvc", "repro", "split", cwd=project).stdout
    assert re.findall(r"Running stage '(.+)':", output) == ["link"]
