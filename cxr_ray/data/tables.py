"""The tables that stages hand each other: their schemas, and checked reads and writes."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from cxr_ray.errors import CxrError
from cxr_ray.runtime.outputs import whole_file

FORMAT_VERSION = 1
_VERSION_KEY = b"cxr_ray_format"
_TEXT = pa.string()

MANIFEST = pa.schema(
    {
        "image_id": _TEXT,
        "source": _TEXT,
        "path": _TEXT,
        "label": _TEXT,
        "patient_id": _TEXT,
        "twin_id": _TEXT,
        "group_id": _TEXT,
        "external": pa.bool_(),
        "synthetic": pa.bool_(),
        "file_sha256": _TEXT,
        "pixel_sha256": _TEXT,
        "width": pa.int32(),
        "height": pa.int32(),
        "format": _TEXT,
        "file_bytes": pa.int64(),
        "view": _TEXT,
        "sex": _TEXT,
        "age": pa.float32(),
        "own_subset": _TEXT,
        "inverted": pa.bool_(),
    }
)
SPLIT = pa.schema(
    {"image_id": _TEXT, "label": _TEXT, "group_id": _TEXT, "subset": _TEXT, "fold": pa.int16()}
)
PREDICTIONS = pa.schema(
    {
        "model": _TEXT,
        "fold": pa.int16(),
        "subset": _TEXT,
        "image_id": _TEXT,
        "probs": pa.list_(pa.float64()),
    }
)
PREDICTIONS_FILE = "predictions.parquet"

Films = NDArray[np.uint8]
Columns = dict[str, NDArray[Any]]


def write_table(path: Path, schema: pa.Schema, columns: Mapping[str, Any]) -> None:
    write_arrow(path, pa.table({name: columns[name] for name in schema.names}, schema=schema))


def write_arrow(path: Path, table: pa.Table, **options: Any) -> None:
    stamped = table.replace_schema_metadata({_VERSION_KEY: str(FORMAT_VERSION)})
    with whole_file(path) as partial:
        pq.write_table(stamped, partial, **options)


def read_arrow(path: Path, columns: list[str] | None = None) -> pa.Table:
    try:
        file = pq.ParquetFile(path, memory_map=True)
        if int((file.schema_arrow.metadata or {}).get(_VERSION_KEY, 0)) > FORMAT_VERSION:
            raise CxrError(f"{path} was written by a newer cxr-ray: upgrade to read it")
        return file.read(columns, use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise CxrError(f"{path} is missing or damaged; `dvc repro` rebuilds it ({error})") from None


def read_table(path: Path) -> Columns:
    table = read_arrow(path)
    return {name: table[name].to_numpy() for name in table.column_names}


def select(table: Columns, rows: NDArray[Any]) -> Columns:
    return {name: column[rows] for name, column in table.items()}


def positions(keys: Iterable[str], among: Iterable[str]) -> NDArray[np.intp]:
    index = {key: position for position, key in enumerate(among)}
    return np.array([index[key] for key in keys], np.intp)


def write_shard(path: Path, pixels: Films, **columns: Any) -> None:
    kind = pa.binary(math.prod(pixels.shape[1:]))
    buffer = pa.py_buffer(np.ascontiguousarray(pixels).reshape(-1))
    table = pa.table(
        {**columns, "pixels": pa.Array.from_buffers(kind, len(pixels), [None, buffer])}
    )
    # Noisy pixels barely compress, and every later stage would pay to unpack them.
    write_arrow(path, table, compression="none", use_dictionary=False, write_statistics=False)


def read_shard(path: Path, only: Container[str] | None = None) -> tuple[list[str], Films]:
    table = read_arrow(path, ["image_id", "pixels"])
    if only is not None:
        table = table.filter([image_id in only for image_id in table["image_id"].to_pylist()])
    column = table["pixels"].combine_chunks()
    side = math.isqrt(column.type.byte_width)
    pixels = np.frombuffer(column.buffers()[1], np.uint8, len(column) * side * side)
    return table["image_id"].to_pylist(), pixels.reshape(-1, side, side)


def shard_ids(path: Path) -> list[str]:
    return list(read_arrow(path, ["image_id"])["image_id"].to_pylist())


def shard_paths(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise CxrError(f"{folder} is missing; `dvc repro` builds it")
    return sorted(folder.resolve().rglob("part-*.parquet"))


def read_films(folder: Path, image_ids: Sequence[str]) -> Films:
    """These images, in this order, from the shards that hold them."""
    wanted = set(image_ids)
    found: dict[str, Films] = {}
    for path in shard_paths(folder):
        if not wanted.isdisjoint(shard_ids(path)):
            found.update(zip(*read_shard(path, wanted), strict=True))
    return np.stack([found[image_id] for image_id in image_ids])
