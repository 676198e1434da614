"""`cxr-ray predict`."""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path

from cxr_ray.errors import CxrError
from cxr_ray.models.stored import load_model
from cxr_ray.predict import predict_files
from cxr_ray.runtime.csv_files import write_csv
from cxr_ray.runtime.progress import print_table, printable


def command(name: str, paths: Sequence[Path], out: Path | None, grad_cam: Path | None) -> int:
    """`cxr-ray predict`. Returns the exit status."""
    if out and (out.is_dir() or out.suffix.lower() != ".csv"):
        raise CxrError(f"--out takes a file name that ends in .csv, not {out}")
    if out and out.exists() and not _holds_predictions(out):
        raise CxrError(f"{out} exists, and predict did not write it: give --out another name")
    model = load_model(name)
    predictions = predict_files(model, paths, grad_cam)
    header = ["path", "class", *(f"p_{label}" for label in model.classes), "error"]
    # With more than two classes, `class` is the likeliest, and the threshold has its own column.
    last, cut = model.classes[-1], model.threshold if len(model.classes) > 2 else None
    header += [] if cut is None else [f"is_{last}"]
    digits = 6 if out else 4
    rows = []
    for row in predictions:
        scores = [f"{value:.{digits}f}" for value in row.probabilities.values()]
        blanks = [""] * (len(model.classes) - len(scores))
        rows.append([str(row.path), row.label or "", *scores, *blanks, row.error or ""])
        if cut is not None:
            rows[-1].append("" if row.error else "yes" if row.probabilities[last] >= cut else "no")
    if out:
        write_csv(out, header, rows)
        print(f"Wrote {len(rows):,} rows to {out}")
    else:
        print_table(header, rows)
    if point := model.operating_point:
        print(
            f"The threshold for {printable(last)} is a probability of "
            f"{model.threshold:.4g}, for {point['metric']} {point['target']} on validation films.",
            file=sys.stderr,
        )
    if model.synthetic:
        print("This model learned from synthetic phantoms, not patients.", file=sys.stderr)
    if unreadable := sum(row.error is not None for row in predictions):
        print(f"error: {unreadable:,} of {len(rows):,} files could not be read", file=sys.stderr)
    return int(unreadable > 0)


def _holds_predictions(path: Path) -> bool:
    """With no column added, which would be someone's work."""
    with path.open(newline="", errors="replace") as file:
        header = next(csv.reader([file.readline(1 << 16)]), [])
    header = header[:-1] if header and header[-1].startswith("is_") else header
    scores = header[2:-1]
    return header == ["path", "class", *scores, "error"] and {own[:2] for own in scores} == {"p_"}
