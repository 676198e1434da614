"""The comparisons. Each contender is a whole command, from the start of its process to the end."""

import re
import shutil
from collections.abc import Callable
from functools import partial

import torch

from benchmarks.bench import PEERS, Bench, Figure, Line, at_most, run, seconds, stage, versus
from benchmarks.films import fullsize_films, study_films
from cxr_ray.training.hardware import uses_bfloat16

PREPARED = ("download films", "prepare", "split")
ONEDNN = ("env", "TF_ENABLE_ONEDNN_OPTS=1")  # off by default on some processors
HAS_BFLOAT16 = uses_bfloat16("auto", torch.device("cpu"))
BEST_POLICY = "mixed_bfloat16" if HAS_BFLOAT16 else "float32"
NO_TEST_SET = {"test": 0}


def _writing(bench: Bench, *command: object) -> Callable[[], float]:
    """A peer whose last argument is an empty folder to write to."""

    def measure() -> float:
        (out := bench.folder / "out").mkdir()
        taken = seconds(*command, out)
        shutil.rmtree(out)
        return taken

    return measure


def augment(bench: Bench) -> list[Line]:
    films = study_films(bench, 4800)
    project = bench.project(films, *PREPARED, split=NO_TEST_SET)

    def ours() -> float:
        taken = seconds(*stage("augment"), cwd=project)
        shutil.rmtree(project / "data/augmented")
        return taken

    guide, shards = "Ray Data with albumentations", project / "data/images"
    contenders = {
        "ours": ours,
        guide: _writing(bench, "python", PEERS / "ray_data.py", "augment", films),
        "torchvision v2": _writing(bench, "python", PEERS / "torchvision_augment.py", shards),
    }
    return versus("augment", bench.turns(contenders), {guide: 10, "best": 2})


def train(bench: Bench) -> list[Line]:
    """Steady rates, from the end of the first step. Start-up is counted under `pipeline`."""
    films = study_films(bench, 256)
    project = bench.project(
        films,
        *PREPARED,
        "augment",
        split=NO_TEST_SET | {"folds": 2},
        augment={"factor": 2},
        networks={"cnn": {"epochs": 1}},
        cluster={"device": "cpu"},
    )

    def rate(*command: object) -> float:  # our two folds run side by side
        return sum(map(float, re.findall(r"([\d.]+) images/s", run(*command, cwd=project))))

    keras = (bench.heavy_python(), PEERS / "keras_cnn.py", "train", films)
    plain = ("python", PEERS / "torch_cnn.py", "train", films)
    contenders = {
        "ours": partial(rate, *stage("train", "cnn")),
        "Keras": partial(rate, *keras, "float32"),
        "Keras, oneDNN": partial(rate, *ONEDNN, *keras, "float32"),
        "plain PyTorch": partial(rate, *plain, "float32"),
    }
    if HAS_BFLOAT16:  # emulated, it is nobody's best setting
        contenders["Keras, mixed bf16"] = partial(rate, *ONEDNN, *keras, "mixed_bfloat16")
        contenders["PyTorch, mixed bf16"] = partial(rate, *plain, "bfloat16")
    return versus("train", bench.turns(contenders, "images/s"), {"Keras": 2.5, "best": 1.5})


def prepare(bench: Bench) -> list[Line]:
    lines, ours, best = [], 0.0, 0.0
    for suffix in ("png", "jpeg", "dcm"):
        films = fullsize_films(bench, suffix, 1000)
        project = bench.project(films, "download films")
        large = films / "covid"
        contenders = {
            "ours": partial(seconds, *stage("prepare"), cwd=project),
            "MONAI": _writing(bench, bench.heavy_python(), PEERS / "monai_prepare.py", large),
        }
        if suffix != "dcm":  # which it cannot read
            contenders["Ray Data"] = _writing(
                bench, "python", PEERS / "ray_data.py", "prepare", large
            )
        figures = bench.turns(contenders)
        lines += versus(f"prepare {suffix}", figures, {"best": 1})
        ours += figures.pop("ours").value
        best += min(figure.value for figure in figures.values())
    mix = {"ours": Figure(ours, "s"), "the best on each": Figure(best, "s")}
    return lines + versus("prepare, the three summed", mix, {"best": 2})


def pipeline(bench: Bench) -> list[Line]:
    films = study_films(bench, 1000)
    network = {"cnn": {"input_size": 64, "epochs": 2, "learning_rate": 1e-3}}
    settings = {"image": {"size": 64}, "networks": network, "cluster": {"device": "cpu"}}
    keras = (*ONEDNN, bench.heavy_python(), PEERS / "keras_cnn.py")
    contenders = {
        "ours": lambda: seconds("dvc", "repro", cwd=bench.project(films, **settings)),
        "Keras": _writing(bench, *keras, "pipeline", films, BEST_POLICY),
    }
    return versus("pipeline", bench.turns(contenders), {"best": 2})


def predict(bench: Bench) -> list[Line]:
    """Five folds' networks at 64 px, averaged. How well they were trained changes no timing."""
    films = study_films(bench, 1000)
    network = {"cnn": {"input_size": 64, "epochs": 1}}
    stages = (*PREPARED, "augment", "train cnn")
    project = bench.project(
        study_films(bench, 60), *stages, augment={"factor": 1}, networks=network
    )
    commands: dict[str, tuple[object, ...]] = {
        "ours": ("cxr-ray", "predict", "cnn", "--out", "out.csv")
    }
    for name, script in {
        "plain PyTorch": ("python", PEERS / "torch_cnn.py"),
        "Keras": (*ONEDNN, bench.heavy_python(), PEERS / "keras_cnn.py"),
    }.items():
        run(*script, "save", cwd=project)
        commands[name] = (*script, "predict")
    many = {name: partial(seconds, *own, films, cwd=project) for name, own in commands.items()}
    one = partial(seconds, *commands["ours"], min(films.glob("*/*")), cwd=project)
    cold = at_most("predict one film", bench.turns({"ours": one})["ours"], 3)
    return [*versus("predict 1,000 films", bench.turns(many), {"best": 2}), cold]


def overhead(bench: Bench) -> list[Line]:
    project = bench.folder / "sample"

    def cold() -> float:
        shutil.rmtree(project, ignore_errors=True)
        run("cxr-ray", "init", project)
        return seconds("dvc", "repro", cwd=project)

    limits = {
        "the sample, cold": (cold, 90.0),
        "nothing to do": (partial(seconds, "dvc", "repro", cwd=project), 2.0),
        "--help": (partial(seconds, "cxr-ray", "--help"), 0.3),
    }
    figures = bench.turns({case: measure for case, (measure, _) in limits.items()})
    return [at_most(case, figures[case], limit) for case, (_, limit) in limits.items()]
