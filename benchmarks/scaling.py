"""How the stages grow with more nodes and with more films."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.bench import ENVIRONMENT, Bench, Figure, Line, at_most, stage, versus
from benchmarks.cases import NO_TEST_SET, PREPARED
from benchmarks.films import phantoms, study_films
from tests.cluster.hosts import Hosts, why_not

MEMORY_GB = 2


def nodes(bench: Bench) -> list[Line]:
    """Augment on one-core nodes, each pinned to a core, over the last four fifths of its shards."""
    if reason := why_not():
        sys.exit(f"nodes {reason}")
    project = bench.project(study_films(bench, 4800), *PREPARED, split=NO_TEST_SET)
    hosts = Hosts()

    def rate() -> float:
        os.sync()
        time.sleep(5)  # a virtual machine hands freed memory back; let each run find the same
        output = hosts.start(*stage("augment"), cwd=project).finish()
        print(*re.findall(r"augment ran on.*", output), file=sys.stderr)
        shards = sorted(
            (s.st_mtime, s.st_size) for s in map(Path.stat, project.glob("data/augmented/*/*"))
        )
        shutil.rmtree(project / "data/augmented")
        del shards[: len(shards) // 5]  # until then a node may still be starting
        return sum(size for _, size in shards[1:]) / 224**2 / (shards[-1][0] - shards[0][0])

    try:
        hosts.start_head()
        figures = []
        for core in (0, 1):
            hosts.add_node(core=core)
            figures.append(bench.turns({f"{core + 1} nodes": rate}, "rows/s").popitem()[1])
    finally:
        hosts.close()
    return versus("augment, two nodes", {"ours": figures[1], "one node": figures[0]}, {"best": 1.8})


def tenfold(bench: Bench) -> list[Line]:
    """The study's counts and ten times them, under DVC. A tiny network leaves the data's cost."""
    network = {"layers": ["pool", "pool", "conv 8", "pool", "flatten", "dense"], "input_size": 112}
    growing = ("prepare", "split", "augment", "train@cnn")
    stages = ("download@films", *growing, "tune@rates", "baselines", "audit", "evaluate")
    measured = []
    for count in (6000, 60_000):
        project = bench.project(
            phantoms(bench.folder / str(count), count, 96),
            networks={"cnn": network | {"epochs": 1, "learning_rate": 1e-3}},
            tune={
                "rates": {"network": "cnn", "folds": 1, "space": {"learning_rate": [1e-3, 1e-4]}}
            },
            baselines={"models": ["logistic-regression", "decision-tree"], "size": 16},
            cluster={"memory_gb": MEMORY_GB},
        )
        measured.append({name: _watched(project, name) for name in stages})
        shutil.rmtree(project)
    small, large = ({name: taken for name, (taken, _) in own.items()} for own in measured)
    for times in (small, large):
        times["prepare to train"] = sum(times[name] for name in growing)
    lines = []
    for name in large:
        ratio, limited = large[name] / small[name], name not in stages
        figures = Figure(large[name], "s"), "a tenth", Figure(small[name], "s")
        target = "at most 11" if limited else ""
        lines.append(Line(name, *figures, f"{ratio:.1f}", target, not limited or ratio <= 11))
    peak = max(measured[1][name][1] for name in growing)
    return [*lines, at_most("largest process, prepare to train", Figure(peak, "GB"), MEMORY_GB)]


def _watched(project: Path, name: str) -> tuple[float, float]:
    """Seconds, and the most resident gigabytes of any one process."""
    started, peak = time.perf_counter(), 0
    alone = [] if name.startswith("download") else ["--single-item"]
    dvc = psutil.Popen(
        ["dvc", "repro", *alone, name], cwd=project, env=ENVIRONMENT, stdout=subprocess.DEVNULL
    )
    while dvc.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, *(own.memory_info().rss for own in [dvc, *dvc.children(True)]))
        with suppress(psutil.TimeoutExpired):
            dvc.wait(0.5)
    if dvc.returncode:
        sys.exit(f"{name} failed")
    taken = time.perf_counter() - started
    print(f"  {name}: {taken:.1f} s, {peak / 1e9:.2f} GB", file=sys.stderr, flush=True)
    return taken, peak / 1e9
