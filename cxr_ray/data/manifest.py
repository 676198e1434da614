"""Decodes candidates into the manifest's rows and shards of gray squares."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cxr_ray.config.schema import Params
from cxr_ray.data import details, tables
from cxr_ray.data.candidates import Candidate, Reject
from cxr_ray.data.filters import why_left_out
from cxr_ray.data.selection import Row
from cxr_ray.errors import NotAFilm, UnreadableFilm
from cxr_ray.imaging.decode import Film, decode, read_file
from cxr_ray.runtime.workspace import Workspace
from cxr_ray.sources.locations import SAMPLE
from cxr_ray.sources.sheet import field_name


class Decoded(NamedTuple):
    rows: list[Row]
    rejects: list[Reject]


def decode_shard(
    params: Params,
    workspace: Workspace,
    raw: Path,
    images: Path,
    thumbnails: Path,
    shard: tuple[str, list[Candidate]],
) -> Decoded:
    from cxr_ray.data.twins.search import thumbnail  # the driver has no need of OpenCV

    name, candidates = shard
    rows, films, rejects = [], [], []
    for candidate in candidates:
        try:
            content = workspace.call(read_file, raw / candidate.source / candidate.path)
            film = decode(content, params.image.size)
        except UnreadableFilm as error:
            rejects.append(candidate.rejected(str(error), not isinstance(error, NotAFilm)))
            continue
        if reason := _why_not_used(params, candidate, film):
            rejects.append(candidate.rejected(reason))
        else:
            rows.append(_describe(params, candidate, content, film))
            films.append(film.pixels)
    ids = [row["image_id"] for row in rows]
    for folder, pixels in ((images, films), (thumbnails, map(thumbnail, films))) if rows else ():
        workspace.call(tables.write_shard, folder / name, np.stack(list(pixels)), image_id=ids)
    return Decoded(rows, rejects)


def _why_not_used(params: Params, candidate: Candidate, film: Film) -> str | None:
    if film.is_mask:
        return "not a film: mask"
    header = {field_name(key): value for key, value in (film.tags | film.header).items()}
    source = params.sources[candidate.source]
    return why_left_out(source, candidate.path, candidate.label, candidate.fields, header)


def twins_in(workspace: Workspace, folder: Path) -> tuple[None, list[tuple[int, bool]]]:
    from cxr_ray.data.twins.search import find_twins, negatives

    shards = workspace.call(tables.shard_paths, folder)
    thumbnails = np.concatenate([workspace.call(tables.read_shard, path)[1] for path in shards])
    founders = find_twins(thumbnails)
    return None, list(zip(founders.tolist(), negatives(thumbnails, founders).tolist(), strict=True))


def trim_shard(workspace: Workspace, path: Path, keep: set[str]) -> tuple[None, None]:
    if keep:
        image_ids, pixels = workspace.call(tables.read_shard, path, keep)
        workspace.call(tables.write_shard, path, pixels, image_id=image_ids)
    else:
        workspace.call(Path.unlink, path, missing_ok=True)
    return None, None


def _describe(params: Params, candidate: Candidate, content: bytes, film: Film) -> Row:
    source = params.sources[candidate.source]
    prefix = source.patient_prefix

    def detail(key: str) -> str | None:
        return details.first_value(candidate.details[key], film.header.get(key, ""))

    in_header = details.first_value(film.header.get("patient", "") if source.patient_header else "")
    patient = details.patient_id(candidate.details["patient"]) or in_header
    return {
        "image_id": candidate.image_id,
        "source": candidate.source,
        "path": candidate.path.encode(errors="backslashreplace").decode(),
        "label": candidate.label,
        "patient_id": patient and prefix + patient,
        "external": source.external,
        "synthetic": bool(SAMPLE.fullmatch(source.url)),
        "file_sha256": hashlib.sha256(content).hexdigest(),
        "pixel_sha256": hashlib.sha256(film.pixels.data).hexdigest(),
        "width": film.width,
        "height": film.height,
        "format": film.format,
        "file_bytes": len(content),
        "view": details.plain_view(detail("view")),
        "sex": details.plain_sex(detail("sex")),
        "age": details.years(detail("age")),
        "own_subset": candidate.own_subset,
        # A folder may turn out to be one visit of several, which only the header connects.
        "header_patient": None if source.columns.patient else in_header and prefix + in_header,
    }
