"""What stages show in the terminal."""

import sys
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tabulate import tabulate
from tqdm import tqdm

SECONDS_BETWEEN_LINES = 15.0  # in a pipe or a log file
_BURST_SECONDS = 0.25  # workers that started together report together
_FEWEST_STEPS = 3  # for a rate
_RECENT_SECONDS, _RECENT_STEPS = 60, 50  # an estimate looks back over the longer of these

if TYPE_CHECKING:
    _Tqdm = tqdm[Any]
else:
    _Tqdm = tqdm


class _Pace:
    """Work a second, from the first report on: the time before that is start-up."""

    def __init__(self) -> None:
        self.began = self.work = 0.0
        self.first = (0.0, 0.0)
        self.marks: deque[tuple[float, float]] = deque()  # the time, and the work done by then

    def add(self, work: float) -> None:
        now = time.monotonic()
        self.began = self.began or now
        self.work += work
        if now - self.began < _BURST_SECONDS:
            self.first = (now, self.work)
            self.marks.clear()
        self.marks.append((now, self.work))
        while len(self.marks) > _RECENT_STEPS and now - self.marks[0][0] > _RECENT_SECONDS:
            self.marks.popleft()

    def rate(self, overall: bool) -> float | None:
        steps = len(self.marks) - 1
        if steps < _FEWEST_STEPS:
            return None
        (start, before), (end, after) = self.first if overall else self.marks[0], self.marks[-1]
        if not overall:  # it falls while the next report is overdue
            end = max(end, time.monotonic() - (end - start) / steps)
        return (after - before) / (end - start)


class _Lines:
    """Turns a bar's redraws into whole lines."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)


class Bar(_Tqdm):
    """Shows a rate and an estimate only once it has measured them."""

    def __init__(self, **options: Any) -> None:
        self.pace, self.closing, self.is_piped = _Pace(), False, not sys.stderr.isatty()
        lines = {"file": _Lines(), "position": 0, "mininterval": SECONDS_BETWEEN_LINES}
        redraws = {"mininterval": 0.2, "dynamic_ncols": True}
        super().__init__(miniters=0, **(lines if self.is_piped else redraws) | options)

    def update(self, n: float = 1) -> bool | None:
        if n:
            self.pace.add(n)
        return super().update(n)

    def skip(self, n: float) -> None:
        """Advances by work that took no time now, such as an earlier run's."""
        super().update(n)

    def say(self, line: str) -> None:
        self.write(line)
        sys.stdout.flush()

    def close(self) -> None:
        self.closing = True
        super().close()

    @property
    def format_dict(self) -> Any:
        rate = self.pace.rate(overall=self.closing)
        count = "{n_fmt}{unit}"
        if self.total:
            count = "{percentage:3.0f}%" + ("" if self.is_piped else "|{bar}|")
            count += " {n_fmt}/{total_fmt}"
        left = "<{remaining}" if rate and self.total and not self.closing else ""
        layout = f"{{desc}}: {count} [{{elapsed}}{left}{', {rate_fmt}' if rate else ''}]"
        shown = super().format_dict
        return {**shown, "rate": rate, "bar_format": shown["bar_format"] or layout}


def progress_bar(title: str, total: int | None, unit: str, **options: Any) -> Bar:
    return Bar(desc=title, total=total, unit=unit, **options)


def printable(text: str) -> str:
    """Keeps control characters in a file name or label from reaching the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    print(tabulate(lines, headers="firstrow", disable_numparse=True))
