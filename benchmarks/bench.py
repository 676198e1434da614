"""What every case uses: a scratch folder, commands, turns and lines of the table."""

import os
import site
import statistics
import subprocess
import sys
import time
import venv
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cxr_ray.config import params
from cxr_ray.config.recipes import overlay

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "benchmarks/peers"
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "RAY_ADDRESS"} | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "NO_ALBUMENTATIONS_UPDATE": "1",
}


class Figure(NamedTuple):
    value: float
    unit: str
    runs: int = 1

    def __str__(self) -> str:
        return f"{self.value:,.{2 if self.value < 10 else 1}f} {self.unit} ({self.runs})"


class Line(NamedTuple):
    case: str
    ours: object
    peer: str = ""
    theirs: object = ""
    ratio: str = ""
    target: str = ""
    met: bool = True


def versus(case: str, figures: dict[str, Figure], targets: dict[str, float]) -> list[Line]:
    """A line for each peer. The target under `best` holds against each of them."""
    lines, ours = [], figures["ours"]
    for peer, theirs in list(figures.items())[1:]:
        ratio = theirs.value / ours.value if ours.unit == "s" else ours.value / theirs.value
        target = targets.get(peer, targets["best"])
        lines.append(Line(case, ours, peer, theirs, f"{ratio:.2f}", f"{target:g}", ratio >= target))
    return lines


def at_most(case: str, ours: Figure, limit: float) -> Line:
    return Line(case, ours, target=f"{limit:g} {ours.unit}", met=ours.value <= limit)


def run(*command: object, cwd: Path = ROOT) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{result.stdout[-2000:]}{result.stderr[-4000:]}")
    return result.stdout


def seconds(*command: object, cwd: Path = ROOT) -> float:
    os.sync()  # so that nobody pays for another's writes
    started = time.perf_counter()
    run(*command, cwd=cwd)
    return time.perf_counter() - started


def stage(*words: str) -> tuple[str, ...]:
    return ("python", "-m", "cxr_ray", *words)


@dataclass
class Bench:
    folder: Path
    options: Namespace

    def turns(
        self, contenders: dict[str, Callable[[], float]], unit: str = "s"
    ) -> dict[str, Figure]:
        values: dict[str, list[float]] = {name: [] for name in contenders}
        spent = dict.fromkeys(contenders, 0.0)
        for _ in range(self.options.repeats):
            for name, measure in contenders.items():
                if spent[name] < self.options.budget:
                    started = time.monotonic()
                    values[name].append(measure())
                    spent[name] += time.monotonic() - started
                    print(f"  {name}: {values[name][-1]:.2f} {unit}", file=sys.stderr, flush=True)
        return {
            name: Figure(statistics.median(own), unit, len(own)) for name, own in values.items()
        }

    def project(self, films: Path, *stages: str, **settings: Any) -> Path:
        """The main study's settings with these changes, run through these stages."""
        folder = self.folder / f"project-{time.time_ns()}"
        run("cxr-ray", "init", folder)
        whole = overlay(
            {"sources": {"films": {"url": str(films)}}, "networks": {"cnn": {}}}, settings
        )
        (folder / "params.yaml").write_text(params.render(params.validate(whole)))
        for words in stages:
            run(*stage(*words.split()), cwd=folder)
        return folder

    def heavy_python(self) -> Path:
        """TensorFlow and MONAI have their own environment, which borrows the project's torch."""
        home = self.options.peers.absolute()
        if not (home / "installed").exists():
            venv.create(home, with_pip=True)
            (own,) = home.glob("lib/*/site-packages")
            (own / "project.pth").write_text("\n".join(site.getsitepackages()))
            run(home / "bin/pip", "install", "--requirement", PEERS / "requirements.txt")
            (home / "installed").touch()
        return Path(home / "bin/python")
