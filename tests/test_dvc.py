"""The installed product under real DVC, as a user runs it."""

import ipaddress
import json
import re
import shutil
import sys

import pytest
from helpers import ROOT, commit_all, file_bytes, film, save_film, shell

from cxr_ray.config import params
from cxr_ray.config.recipes import overlay
from cxr_ray.data.listing import list_source
from cxr_ray.runtime.csv_files import read_csv

PIP = (
    sys.executable,
    "-m",
    "pip",
    "install",
    "-q",
    "--no-deps",
    "--no-build-isolation",
    "--no-index",
)
# An address like a laptop's on its network, but with no route and nobody at the other end.
NAMESPACE = (
    "unshare", "--map-root-user", "--net", "sh", "-ec",
    "ip link set lo up; ip link add lan type veth peer name far; "
    'ip address add 192.0.2.1/32 dev lan; ip link set lan up; exec "$@"', "-",
)  # fmt: skip
TRACE = ("strace", "-f", "--seccomp-bpf", "-qq", "-s", "0", "-e", "signal=none", "-e")
CALLS = "trace=connect,bind,sendto,sendmmsg"


def can_trace():
    tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    return tools and shell(*NAMESPACE, "strace", "true", check=False).returncode == 0


def ran(output):
    return re.findall(r"Running stage '(.+)':", output)


class Project:
    def __init__(self, home):
        self.home, self.site, self.films = home, home / "site", home / "my films"
        self.folder = home / "project"

    def run(self, *command, check=True):
        environment = {"PYTHONPATH": str(self.site), "HOME": str(self.home)}
        return shell(*command, cwd=self.folder, check=check, **environment).stdout

    def change(self, **changes):
        path = self.folder / "params.yaml"
        path.write_text(params.render(params.validate(overlay(params.read_yaml(path), changes))))

    def stale(self):
        """Apart from `link`, which looks at the user's folder on every run."""
        status = json.loads(self.run("dvc", "status", "--json"))
        assert "always changed" in status.pop("link")
        return set(status)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in ("cxr_ray", "pipelines"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("dvc.yaml", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    shell("git", "init", "-q", folder)
    commit_all(folder)
    return folder


@pytest.fixture(scope="module")
def project(source, tmp_path_factory):
    """Installed from a wheel, started on three class folders, and run once."""
    project = Project(tmp_path_factory.mktemp("user"))
    shell(sys.executable, "-m", "build", "-wn", "-o", project.home, source)
    shell(*PIP, "--target", project.site, *project.home.glob("*.whl"))
    for seed in range(36):
        label = ("normal", "covid", "pneumonia")[seed % 3]
        save_film(project.films / label.title() / f"{seed}.png", film(seed, label))
    project.before = file_bytes(project.films)
    project.folder.mkdir()
    project.run(project.site / "bin/cxr-ray", "init", ".", "--data", project.films)
    small = {"input_size": 24, "epochs": 2, "plain_epochs": 1}
    project.change(split={"folds": 3}, networks={"cnn": small})
    watch = (*NAMESPACE, *TRACE, CALLS, "-o", project.home / "calls") if can_trace() else ()
    project.output = project.run(*watch, "dvc", "repro")
    commit_all(project.folder)
    return project


def test_a_first_run_does_everything_and_a_second_nothing(project):
    assert ran(project.output) == [
        "link", "code", "download@data", "prepare", "split", "augment", "train@cnn", "baselines",
        "audit", "evaluate",
    ]  # fmt: skip
    assert ran(project.run("dvc", "repro")) == ["link"]
    assert file_bytes(project.films) == project.before


def test_the_terminal_has_the_verdict_and_none_of_rays_logs(project):
    assert "VERDICT" in project.output
    assert "No patient ids" in project.output
    assert re.findall(r".*(?:INFO|WARN|Warning|pid=|raylet).*", project.output) == []


def test_no_film_or_file_name_gets_into_git(project):
    tracked = project.run("git", "ls-files").split()
    assert set(tracked) == {
        ".dvc/.gitignore", ".dvc/config", ".dvcignore", ".gitignore", "dvc.lock", "dvc.yaml",
        "metrics.json", "params.yaml", "splits/main-test-0.2-seed-0-folds-3.csv",
    }  # fmt: skip
    assert not any(".png" in (project.folder / name).read_text() for name in tracked)


def test_a_local_run_stays_on_loopback(project):
    if not (project.home / "calls").exists():
        pytest.skip("needs strace, iproute2 and the right to make a network namespace")
    pattern = r'(connect|bind|send\w+)\(.*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"'
    used = set(re.findall(pattern, (project.home / "calls").read_text()))
    assert {call for call, _ in used} >= {"connect", "bind"}

    def is_loopback(text):
        address = ipaddress.ip_address(text)
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback

    assert [(call, address) for call, address in used if not is_loopback(address)] == []


def test_a_new_learning_rate_reruns_train_and_what_follows(project):
    project.change(networks={"cnn": {"learning_rate": 1e-4}}, cluster={"cpus": 1})
    assert ran(project.run("dvc", "repro")) == ["link", "train@cnn", "baselines", "evaluate"]
    diff = json.loads(project.run("dvc", "metrics", "diff", "--json"))["metrics.json"]
    assert "models.cnn.test.brier" in diff
    assert not any(key.startswith("data.") for key in diff)
    plots = json.loads(project.run("dvc", "plots", "diff", "--json"))
    assert set(plots["data"]) == {"Confusion matrix", "ROC", "Loss", "Accuracy"}
    assert not plots.get("errors")


def test_a_new_operating_point_trains_nothing(project):
    project.change(evaluate={"operating_metric": "specificity"})
    assert "not trained again" in project.run("dvc", "repro")
    card = json.loads((project.folder / "runs/networks/cnn/model.json").read_text())
    scores = json.loads((project.folder / "metrics.json").read_text())["models"]["cnn"]
    assert card["operating_point"]["metric"] == "specificity"
    assert round(card["operating_point"]["threshold"], 4) == scores["operating_point"]["threshold"]


def test_of_three_classes_predict_gives_the_likeliest_and_the_call_at_the_threshold(project):
    project.run(project.site / "bin/cxr-ray", "predict", "cnn", project.films, "--out", "out.csv")
    card = json.loads((project.folder / "runs/networks/cnn/model.json").read_text())
    for row in read_csv(project.folder / "out.csv"):
        probs = {name: float(row[f"p_{name}"]) for name in card["classes"]}
        assert probs[row["class"]] == max(probs.values())
        reached = probs["Pneumonia"] >= card["operating_point"]["threshold"]
        assert row["is_Pneumonia"] == ("yes" if reached else "no")


def test_a_bad_setting_stops_the_first_stage_that_runs(project):
    path = project.folder / "params.yaml"
    good = path.read_text()
    path.write_text(good.replace("batch_size: 32", "batch_size: 0"))
    output = project.run("python", "-m", "cxr_ray", "prepare", check=False)
    path.write_text(good)
    assert "networks.cnn.batch_size: takes greater than 0, not 0" in output
    assert "Traceback" not in output


def test_an_edit_to_the_users_folder_is_noticed(project):
    added = save_film(project.films / "Covid/new.png", 99)
    assert project.stale() == {"download@data"}
    added.unlink()
    assert project.stale() == set()


def test_changed_code_reruns_only_the_stages_that_use_it(project):
    file = project.site / "cxr_ray/imaging/augmentation.py"
    original = file.read_text()
    file.write_text(original + "CHANGED = 1\n")
    assert ran(project.run("dvc", "repro", "code")) == ["link", "code"]
    assert project.stale() == {"augment"}
    file.write_text(original)
    project.run("dvc", "repro", "code")


def test_a_moved_installation_reruns_nothing_but_the_links(project):
    project.site = project.site.rename(project.home / "moved")
    assert ran(project.run("dvc", "repro")) == ["link"]


def test_an_upgrade_from_a_git_url_reruns_only_what_has_a_new_version(project, source):
    def edit(name, old, new):
        text, count = re.subn(old, new, (source / "cxr_ray" / name).read_text())
        assert count
        (source / "cxr_ray" / name).write_text(text)

    edit("__init__.py", r'__version__ = ".*"', '__version__ = "99.0"')
    edit("config/networks.py", "Rows a step", "Films in a batch")
    edit("training/fit.py", "The training loop", "Fitting")
    edit("runtime/progress.py", "_FEWEST_STEPS = 3", "_FEWEST_STEPS = 4")
    edit("stage_versions.json", r'("audit": {\s*"version": )', r"\g<1>9")
    shell(sys.executable, "-c", "from cxr_ray.runtime.code import *; record_digests()", cwd=source)
    commit_all(source)
    shell(*PIP, "--upgrade", "--target", project.site, f"git+{source.as_uri()}")
    assert ran(project.run("dvc", "repro")) == ["link", "code", "audit"]


def test_removing_the_link_stage_leaves_the_package_whole(project):
    before = file_bytes(project.site)
    project.run("dvc", "remove", "link", "--outs")
    assert file_bytes(project.site) == before


def test_edits_below_a_linked_folder_are_noticed_and_a_dead_link_is_one_reject(tmp_path):
    films, folder = tmp_path / "films", tmp_path / "project"
    save_film(films / "normal/a.png", 0)
    save_film(films / "covid/a.png", 1)
    shell("cxr-ray", "init", folder, "--data", films)

    def download():
        return ran(shell("dvc", "repro", "download", cwd=folder).stdout)

    assert download() == ["link", "code", "download@data"]
    save_film(tmp_path / "pool/b.png", 1)
    (films / "covid/more").symlink_to(tmp_path / "pool")
    (films / "normal/dead.png").symlink_to(tmp_path / "gone")
    assert download() == ["link", "download@data"]
    assert download() == ["link"]
    added = save_film(tmp_path / "pool/c.png", 2)
    assert download() == ["link", "download@data"]
    raw, settings = folder / "data/raw/data", params.load(folder / "params.yaml")
    assert (raw / "covid/more/c.png").read_bytes() == added.read_bytes()
    _, rejects = list_source("data", settings.sources["data"], raw, settings.classes)
    assert [own[1:3] for own in rejects] == [
        ("normal/dead.png", "dead link: its target is missing")
    ]


def test_without_a_local_folder_a_second_run_does_nothing_until_the_package_moves(
    project, tmp_path
):
    sample = Project(tmp_path)
    shutil.copytree(project.site, sample.site)
    sample.folder.mkdir()
    sample.run(sample.site / "bin/cxr-ray", "init", ".")
    assert ran(sample.run("dvc", "repro", "code")) == ["link", "code"]
    assert ran(sample.run("dvc", "repro", "code")) == []
    sample.site = sample.site.rename(tmp_path / "moved")
    assert ran(sample.run("dvc", "repro", "code")) == ["link"]
