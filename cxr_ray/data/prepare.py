"""The prepare stage: raw files become a manifest, shards of gray squares, and rejects."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cxr_ray import paths, tables
from cxr_ray.cluster.session import Session, ray_session
from cxr_ray.cluster.tasks import map_shards, run_tasks
from cxr_ray.cluster.workspace import Workspace
from cxr_ray.config import Params
from cxr_ray.csv_files import write_csv
from cxr_ray.data import details
from cxr_ray.data.candidates import Candidate, Reject
from cxr_ray.data.decode import Film, decode, read_file
from cxr_ray.data.filters import why_left_out
from cxr_ray.data.locations import SAMPLE
from cxr_ray.data.own_test import TEST
from cxr_ray.data.selection import Row, choose, draw_order, over_the_cap
from cxr_ray.data.sheet import field_name
from cxr_ray.data.sources import list_source
from cxr_ray.errors import CxrError, NotAFilm, UnreadableFilm
from cxr_ray.outputs import need_space, scratch_folder, set_aside_others, whole_folder
from cxr_ray.progress import printable

FILMS_PER_SHARD = 128
_HEADERLESS = (".png", ".jpg", ".jpeg")


class _Decoded(NamedTuple):
    rows: list[Row]
    rejects: list[Reject]


def run(params: Params) -> None:
    set_aside_others(paths.RAW, params.sources)
    candidates, rejects = _list_sources(params)
    _check_classes(params, [(film.source, film.label) for film in candidates], rejects)
    with whole_folder(paths.IMAGES) as images, scratch_folder(paths.THUMBNAILS) as thumbnails:
        need_space(images.parent, len(candidates) * params.image.size**2, "the resized films")
        with ray_session(params.cluster) as session:
            kept = _select(session, params, candidates, rejects, images, thumbnails)
    columns = {name: [row[name] for row in kept] for name in tables.MANIFEST.names}
    tables.write_table(paths.MANIFEST, tables.MANIFEST, columns)
    _write_rejects(rejects)
    _summarise(params, kept, rejects)


def _select(
    session: Session,
    params: Params,
    candidates: list[Candidate],
    rejects: list[Reject],
    images: Path,
    thumbnails: Path,
) -> list[Row]:
    """Leaves the films that are used in `images`, and adds the others to `rejects`."""
    shards = [
        (f"part-{at:05}.parquet", candidates[start : start + FILMS_PER_SHARD])
        for at, start in enumerate(range(0, len(candidates), FILMS_PER_SHARD))
    ]
    workspace = session.workspace
    work = partial(decode_shard, params, workspace, paths.RAW.resolve(), images, thumbnails)
    decoded = map_shards(session, work, shards, "prepare")
    rows = [row for shard in decoded for row in shard.rows]
    rejects += [reject for shard in decoded for reject in shard.rejects]
    _check_unreadable(params, rows, rejects)
    _check_classes(params, [(row["source"], row["label"]) for row in rows], rejects)

    _, (twins,) = run_tasks(session, _find_twins, [(workspace, thumbnails)], "twins")
    for row, (founder, inverted) in zip(rows, twins, strict=True):
        row |= {"twin_id": rows[founder]["image_id"], "inverted": inverted}
    dropped = choose(rows, params)
    kept = [row for row in rows if row["image_id"] not in dropped]
    rejects += [
        Reject(row["source"], row["path"], dropped[row["image_id"]])
        for row in rows
        if row["image_id"] in dropped
    ]
    _check_classes(params, [(row["source"], row["label"]) for row in kept], rejects)
    trims = []
    for (name, _), shard in zip(shards, decoded, strict=True):
        keep = {row["image_id"] for row in shard.rows if row["image_id"] not in dropped}
        if len(keep) < len(shard.rows):
            trims.append((workspace, images / name, keep))
    run_tasks(session, _trim_shard, trims, "trim")
    return kept


def _list_sources(params: Params) -> tuple[list[Candidate], list[Reject]]:
    candidates: list[Candidate] = []
    rejects: list[Reject] = []
    for name, source in sorted(params.sources.items()):
        listed, refused = list_source(name, source, paths.RAW / name, params.classes)
        rejects += refused
        seen: Counter[str] = Counter()
        for film in sorted(listed, key=lambda film: draw_order(params.prepare.seed, film.image_id)):
            # A cap is exact after decoding. Until then spares stand by for films that drop out,
            # which any number of DICOM files may do.
            cap = film.own_subset != TEST and source.caps.get(film.label)
            seen[film.label] += bool(cap) and film.path.lower().endswith(_HEADERLESS)
            if cap and seen[film.label] > 1.25 * cap + 20:
                rejects.append(film.rejected(over_the_cap(cap, film.label)))
            else:
                candidates.append(film)
    inside = {film.own_subset for film in candidates if not params.sources[film.source].external}
    if inside == {TEST}:
        print("Every film is marked as a test film, so the mark is ignored.")
        candidates = [replace(film, own_subset=None) for film in candidates]
    return candidates, rejects


def decode_shard(
    params: Params,
    workspace: Workspace,
    raw: Path,
    images: Path,
    thumbnails: Path,
    shard: tuple[str, list[Candidate]],
) -> _Decoded:
    from cxr_ray.data.duplicates import thumbnail  # the driver has no need of OpenCV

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
    return _Decoded(rows, rejects)


def _why_not_used(params: Params, candidate: Candidate, film: Film) -> str | None:
    if film.is_mask:
        return "not a film: mask"
    header = {field_name(key): value for key, value in (film.tags | film.header).items()}
    source = params.sources[candidate.source]
    return why_left_out(source, candidate.path, candidate.label, candidate.fields, header)


def _find_twins(workspace: Workspace, folder: Path) -> tuple[None, list[tuple[int, bool]]]:
    from cxr_ray.data.duplicates import find_twins, negatives

    shards = workspace.call(tables.shard_paths, folder)
    thumbnails = np.concatenate([workspace.call(tables.read_shard, path)[1] for path in shards])
    founders = find_twins(thumbnails)
    return None, list(zip(founders.tolist(), negatives(thumbnails, founders).tolist(), strict=True))


def _trim_shard(workspace: Workspace, path: Path, keep: set[str]) -> tuple[None, None]:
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
    patient = details.first_value(candidate.details["patient"]) or in_header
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


def _check_unreadable(params: Params, rows: list[Row], rejects: list[Reject]) -> None:
    for name in params.sources:
        bad = [reject for reject in rejects if reject.source == name and reject.unreadable]
        total = len(bad) + sum(row["source"] == name for row in rows)
        if len(bad) > params.prepare.max_unreadable * total:
            raise _refusal(
                f"{len(bad)} of the {total} films in source {name} cannot be read, which is over "
                f"prepare.max_unreadable ({params.prepare.max_unreadable:.0%}).",
                rejects,
            )


def _check_classes(params: Params, films: list[tuple[str, str]], rejects: list[Reject]) -> None:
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
    _write_rejects(rejects)
    return CxrError("\n".join([message, *_reject_lines(rejects)]))


def _write_rejects(rejects: list[Reject]) -> None:
    rows = sorted(reject[:3] for reject in rejects)
    write_csv(paths.REJECTS, ["source", "path", "reason"], rows)


def _reject_lines(rejects: list[Reject]) -> list[str]:
    counts = Counter(f"{reject.source}: {reject.reason}" for reject in rejects)
    lines = [f"  {count:>7,}  {printable(reason)}" for reason, count in counts.most_common(25)]
    return [f"Not used ({paths.REJECTS} has each one):", *lines] if lines else []


def _summarise(params: Params, kept: list[Row], rejects: list[Reject]) -> None:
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
