"""Counts the films that are used and those that are not, and stops a run with too few."""

from collections import Counter, defaultdict

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.data.candidates import Reject
from cxr_ray.data.selection import Row
from cxr_ray.errors import CxrError
from cxr_ray.runtime.csv_files import write_csv
from cxr_ray.runtime.progress import printable
from cxr_ray.sources.own_test import TEST


def check_unreadable(params: Params, rows: list[Row], rejects: list[Reject]) -> None:
    for name in params.sources:
        bad = [reject for reject in rejects if reject.source == name and reject.unreadable]
        total = len(bad) + sum(row["source"] == name for row in rows)
        if len(bad) > params.prepare.max_unreadable * total:
            raise _refusal(
                f"{len(bad)} of the {total} films in source {name} cannot be read, which is over "
                f"prepare.max_unreadable ({params.prepare.max_unreadable:.0%}).",
                rejects,
            )


def check_classes(params: Params, films: list[tuple[str, str]], rejects: list[Reject]) -> None:
    sizes = Counter(label for source, label in films if not params.sources[source].external)
    for label in params.classes:
        if not sizes[label]:
            raise _refusal(
                f"class {label!r} has no films. Check `classes` and each source's `labels`, "
                "`table` and `filters`.",
                rejects,
            )
    for name in params.sources.keys() - {source for source, _ in films}:
        if not params.sources[name].external:
            raise _refusal(f"source {name} gives no films.", rejects)


def _refusal(message: str, rejects: list[Reject]) -> CxrError:
    write_rejects(rejects)
    return CxrError("\n".join([message, *_reject_lines(rejects)]))


def write_rejects(rejects: list[Reject]) -> None:
    rows = sorted(reject[:3] for reject in rejects)
    write_csv(paths.REJECTS, ["source", "path", "reason"], rows)


def _reject_lines(rejects: list[Reject]) -> list[str]:
    counts = Counter(f"{reject.source}: {reject.reason}" for reject in rejects)
    lines = [f"  {count:>7,}  {printable(reason)}" for reason, count in counts.most_common(25)]
    return [f"Not used ({paths.REJECTS} has each one):", *lines] if lines else []


def summarise(params: Params, kept: list[Row], rejects: list[Reject]) -> None:
    by_source = defaultdict(list)
    for row in kept:
        by_source[row["source"]].append(row)
    for name in params.sources:
        rows = by_source[name]
        tested = sum(row["own_subset"] == TEST for row in rows)
        sizes = Counter(row["label"] for row in rows)
        counts = ", ".join(f"{sizes[label]:,} {printable(label)}" for label in params.classes)
        print(f"{name}: {counts}{' (synthetic)' if any(r['synthetic'] for r in rows) else ''}")
        if tested:
            print(f"  {tested:,} of these are its own test set, which is kept.")
        if unnamed := sum(row["patient_id"] is None for row in rows):
            print(
                f"  No patient ids for {unnamed:,} of its {len(rows):,} films: "
                "two films of one patient may fall on both sides of a split."
            )
    twins = [size for size in Counter(row["twin_id"] for row in kept).values() if size > 1]
    print(f"Twins: {sum(twins):,} films in {len(twins):,} groups, which stay together.")
    if inverted := sum(row["inverted"] for row in kept):
        print(f"  {inverted:,} of them are negatives, flagged as `inverted` in {paths.MANIFEST}.")
    for line in _reject_lines(rejects):
        print(line)
