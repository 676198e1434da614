"""Reads a table of films from CSV or xlsx, as people save them."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Container, Iterator
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

from charset_normalizer import from_bytes

from cxr_ray.errors import CxrError

_HEADER_WITHIN = 50
_MAX_BYTES = 1 << 29


def normal(text: str) -> str:
    """How names, labels and ids are compared: without letter case or stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


@cache
def field_name(text: str) -> str:
    """`View Position`, `view_position` and DICOM's `ViewPosition` are one field."""
    return re.sub(r"[\s_/-]", "", normal(text))


def read_text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise CxrError(f"{path.name} is damaged or truncated: {error}") from None
    if len(content) > _MAX_BYTES:
        raise CxrError(f"{path.name} is too large: the limit is {_MAX_BYTES >> 20} MiB")
    text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise CxrError(f"{path.name} is not UTF-8, UTF-16 or Windows text: save it as CSV or xlsx")
    return str(text)


def read_sheet(
    path: Path, columns: list[str], optional: Container[str] = ()
) -> list[tuple[int, dict[str, str]]]:
    """Each row's number and its cells in `columns`, below the first row that names them all.

    The columns whose `field_name` is `optional` come too.
    """
    wanted = {normal(column) for column in columns}
    closest: list[str] = []
    for grid, delimiter in _readings(path):
        for above, cells in enumerate(grid[:_HEADER_WITHIN]):
            header = [normal(cell) for cell in cells]
            if wanted <= set(header):
                if twice := [own for own in columns if header.count(normal(own)) > 1]:
                    raise CxrError(f"{path.name} has two columns named {twice[0]!r}: rename one")
                extra = [own for own in header if field_name(own) in optional and own not in wanted]
                return _rows(path, grid, above, columns + extra, delimiter)
            closest = max(closest, header, key=lambda row: (len(wanted & set(row)), len(row)))
    raise CxrError(
        f"{path.name} has no column {sorted(wanted - set(closest))}; its header is {closest}. "
        "Check the source's `columns` and `filters`."
    )


def _readings(path: Path) -> Iterator[tuple[list[list[str]], str | None]]:
    """The file as rows of cells: each sheet of a workbook, or text cut at each delimiter."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        from openpyxl import load_workbook

        try:
            workbook = load_workbook(path, data_only=True)
        except (BadZipFile, KeyError) as error:
            raise CxrError(f"{path.name} is not a whole xlsx workbook: {error}") from None
        for sheet in workbook.worksheets:
            yield (
                [["" if cell is None else str(cell) for cell in row] for row in sheet.values],
                None,
            )
        return
    text = read_text(path)
    for delimiter in ",;\t|":
        lines = io.StringIO(text, newline="")
        try:
            yield list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)), delimiter
        except csv.Error as error:
            raise CxrError(f"{path.name} cannot be read as CSV: {error}") from None


def _rows(
    path: Path, grid: list[list[str]], above: int, columns: list[str], delimiter: str | None
) -> list[tuple[int, dict[str, str]]]:
    header = [normal(cell) for cell in grid[above]]
    place = {column: header.index(normal(column)) for column in columns}
    rows = []
    for number, cells in enumerate(grid[above + 1 :], start=above + 2):
        if not "".join(cells).strip() or [normal(cell) for cell in cells] == header:
            continue
        if delimiter and "".join(cells[len(header) :]).strip():
            raise CxrError(
                f"{path.name}, row {number}, has more cells than the header: "
                f"put quotes around values that hold {delimiter!r}"
            )
        if delimiter and any("\n" in cells[at].strip() for at in place.values() if at < len(cells)):
            raise CxrError(f"{path.name}, row {number}, runs on over lines: close its quote")
        padded = cells + [""] * len(header)
        rows.append((number, {column: padded[at].strip() for column, at in place.items()}))
    return rows
