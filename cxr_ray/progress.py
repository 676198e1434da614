"""What stages show in the terminal."""

import sys
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate
from tqdm import tqdm


def progress_bar(title: str, total: int | None, unit: str, **options: Any) -> "tqdm[Any]":
    # A log file gets a line now and then, not a stream of redraws.
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        desc=title,
        total=total,
        unit=unit,
        mininterval=interval,
        maxinterval=60,
        smoothing=0.05,
        **options,
    )


def printable(text: str) -> str:
    """Keeps control characters in a file name or label from reaching the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    print(tabulate(lines, headers="firstrow", disable_numparse=True))
