"""Runs each case's contenders in turn, and prints medians and ratios. Exits 1 under a target."""

import argparse
import math
import sys
import tempfile
from pathlib import Path

from benchmarks import cases, parts, scaling
from benchmarks.bench import ROOT, Bench
from cxr_ray.runtime.progress import print_table

USUAL = {
    case.__name__: case
    for case in (
        cases.augment,
        cases.train,
        cases.prepare,
        cases.pipeline,
        cases.predict,
        cases.overhead,
    )
}
BY_NAME = {
    case.__name__: case for case in (scaling.nodes, scaling.tenfold, parts.twins, parts.intervals)
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"default: {', '.join(USUAL)}; also {', '.join(BY_NAME)}",
    )
    add("--films", type=Path, help="the Radiography Database; default: synthetic phantoms")
    add("--fullsize", type=Path, help="full-size .png, .jpeg and .dcm films; default: phantoms")
    add("--peers", type=Path, default=ROOT / ".venv-peers", help="made on first use")
    add("--repeats", type=int, default=3)
    add("--budget", type=float, default=math.inf, help="seconds after which a contender rests")
    options = parser.parse_args()
    known = USUAL | BY_NAME
    if unknown := set(options.names) - set(known):
        parser.error(f"no such benchmark: {', '.join(unknown)}")

    lines = []
    for name in options.names or USUAL:
        with tempfile.TemporaryDirectory(prefix="cxr-ray-bench-") as folder:
            lines += known[name](Bench(Path(folder), options))
    print_table(
        ["case", "ours", "peer", "theirs", "ratio", "target", ""],
        [[*line[:-1], "" if line.met else "MISSED"] for line in lines],
    )
    print("Medians, with the number of runs in brackets.")
    if not (options.films and options.fullsize):
        print("Where --films or --fullsize was not given, the films are synthetic phantoms.")
    return int(not all(line.met for line in lines))


if __name__ == "__main__":
    sys.exit(main())
