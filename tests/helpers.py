import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import Image

from cxr_ray.config import params
from cxr_ray.config.recipes import overlay
from cxr_ray.runtime.code import STAGES
from cxr_ray.sources.phantom import phantom

ROOT = Path(__file__).parent.parent
SMALL = {
    "sources": {"sample": {"url": "sample?films=40", "table": "metadata.csv"}},
    "image": {"size": 64},
    "split": {"folds": 2},
    "augment": {"factor": 3},
    "networks": {"cnn": {"input_size": 32, "epochs": 2, "learning_rate": 1e-3}},
    "evaluate": {"resamples": 200},
}


def small_params(**changes):
    sources = {"sources": changes["sources"]} if "sources" in changes else {}
    return params.validate(overlay(SMALL, changes) | sources)


def run_stages(settings, *stages):
    names = {"download": settings.sources, "train": settings.networks, "tune": settings.tune}
    for stage in stages or STAGES:
        run = import_module(f"cxr_ray.stages.{stage}").run
        for arguments in [[name] for name in names[stage]] if stage in names else [[]]:
            run(settings, *arguments)


def film(seed, label="normal", side=128):
    return phantom(np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1]), label, side)


def save_film(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(film(pixels) if isinstance(pixels, int) else pixels).save(path)
    return path


def file_bytes(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def user_environment(**extra):
    """As a user's shell has it: this Python first, and nothing that the tests' own Ray set."""
    own = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "NO_AL"))}
    return own | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{own['PATH']}"} | extra


def shell(*command, cwd=None, check=True, **environment):
    result = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=user_environment(**environment),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert not check or result.returncode == 0, result.stdout
    return result


def commit_all(folder):
    shell("git", "add", "-A", cwd=folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    shell("git", *identity, "commit", "-qm", "test", cwd=folder)
    return shell("git", "rev-parse", "HEAD", cwd=folder).stdout.strip()
