"""The prepare stage: raw files become a manifest, shards of gray squares, and rejects."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from cxr_ray import paths
from cxr_ray.config.schema import Params
from cxr_ray.data import tables
from cxr_ray.data.candidates import Candidate, Reject
from cxr_ray.data.listing import list_source
from cxr_ray.data.manifest import decode_shard, trim_shard, twins_in
from cxr_ray.data.selection import Row, choose, draw_order, over_the_cap
from cxr_ray.data.tally import check_classes, check_unreadable, summarise, write_rejects
from cxr_ray.runtime.outputs import need_space, scratch_folder, set_aside_others, whole_folder
from cxr_ray.runtime.session import Session, ray_session
from cxr_ray.runtime.tasks import map_shards, run_tasks
from cxr_ray.sources.own_test import TEST

FILMS_PER_SHARD = 128
_HEADERLESS = (".png", ".jpg", ".jpeg")


def run(params: Params) -> None:
    set_aside_others(paths.RAW, params.sources)
    candidates, rejects = _list_sources(params)
    check_classes(params, [(film.source, film.label) for film in candidates], rejects)
    with whole_folder(paths.IMAGES) as images, scratch_folder(paths.THUMBNAILS) as thumbnails:
        need_space(images.parent, len(candidates) * params.image.size**2, "the resized films")
        with ray_session(params.cluster) as session:
            kept = _select(session, params, candidates, rejects, images, thumbnails)
    columns = {name: [row[name] for row in kept] for name in tables.MANIFEST.names}
    tables.write_table(paths.MANIFEST, tables.MANIFEST, columns)
    write_rejects(rejects)
    summarise(params, kept, rejects)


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
    check_unreadable(params, rows, rejects)
    check_classes(params, [(row["source"], row["label"]) for row in rows], rejects)

    _, (twins,) = run_tasks(session, twins_in, [(workspace, thumbnails)], "twins")
    for row, (founder, inverted) in zip(rows, twins, strict=True):
        row |= {"twin_id": rows[founder]["image_id"], "inverted": inverted}
    dropped = choose(rows, params)
    kept = [row for row in rows if row["image_id"] not in dropped]
    rejects += [
        Reject(row["source"], row["path"], dropped[row["image_id"]])
        for row in rows
        if row["image_id"] in dropped
    ]
    check_classes(params, [(row["source"], row["label"]) for row in kept], rejects)
    trims = []
    for (name, _), shard in zip(shards, decoded, strict=True):
        keep = {row["image_id"] for row in shard.rows if row["image_id"] not in dropped}
        if len(keep) < len(shard.rows):
            trims.append((workspace, images / name, keep))
    run_tasks(session, trim_shard, trims, "trim")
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
