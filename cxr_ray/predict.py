"""A stored model and files in, probabilities out."""

import csv
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cxr_ray.cluster.workspace import Workspace
from cxr_ray.config import Cluster
from cxr_ray.csv_files import write_csv
from cxr_ray.data.decode import decode, read_file
from cxr_ray.data.files import list_files, why_not_a_film
from cxr_ray.errors import CxrError, UnreadableFilm
from cxr_ray.models.bundle import Model, load_model
from cxr_ray.progress import print_table, printable, progress_bar

AnyPath = str | PathLike[str]
RAY_FROM = 2000  # files; fewer are done before Ray would have started
_FILES_PER_TASK = 128


@dataclass(frozen=True)
class Prediction:
    path: Path
    label: str | None  # None when the file could not be read
    probabilities: dict[str, float]
    error: str | None = None


class _File(NamedTuple):
    number: int
    path: Path  # as the user gave it
    location: Path
    stamp: tuple[int, ...] = ()


def predict_files(
    model: Model | AnyPath, paths: AnyPath | Iterable[AnyPath], grad_cam: AnyPath | None = None
) -> list[Prediction]:
    """One prediction for each file, and for each film in each folder, in order.

    With `grad_cam`, an overlay for each film is written to that new or empty folder.
    """
    model = model if isinstance(model, Model) else load_model(model)
    given = list(map(Path, [paths] if isinstance(paths, str | PathLike) else paths))
    files = _expand(given)
    overlays = _overlay_folder(model, Path(grad_cam)) if grad_cam else None
    numbered = [_File(number, path, path.absolute()) for number, path in enumerate(files, 1)]
    tasks = [numbered[at : at + _FILES_PER_TASK] for at in range(0, len(files), _FILES_PER_TASK)]
    if len(files) >= RAY_FROM:
        batches = _predict_with_ray(model, overlays, tasks)
    else:
        batches = []
        with progress_bar("predict", len(files), "film", delay=2) as bar:
            for task in tasks:
                batches.append(_predict(model, overlays, Workspace(), task))
                bar.update(len(task))
    named = set(given)
    return [
        row
        for batch in batches
        for row in batch
        if row.path in named or not (row.error or "").startswith("not a film")
    ]


def command(name: str, paths: Sequence[Path], out: Path | None, grad_cam: Path | None) -> int:
    """`cxr-ray predict`. Returns the exit status."""
    if out and (out.is_dir() or out.suffix.lower() != ".csv"):
        raise CxrError(f"--out takes a file name that ends in .csv, not {out}")
    if out and out.exists() and not _holds_predictions(out):
        raise CxrError(f"{out} exists, and predict did not write it: give --out another name")
    model = load_model(name)
    predictions = predict_files(model, paths, grad_cam)
    header = ["path", "class", *(f"p_{label}" for label in model.classes), "error"]
    digits = 6 if out else 4
    rows = []
    for row in predictions:
        scores = [f"{value:.{digits}f}" for value in row.probabilities.values()]
        blanks = [""] * (len(model.classes) - len(scores))
        rows.append([str(row.path), row.label or "", *scores, *blanks, row.error or ""])
    if out:
        write_csv(out, header, rows)
        print(f"Wrote {len(rows):,} rows to {out}")
    else:
        print_table(header, rows)
    if point := model.operating_point:
        print(
            f"A film is called {printable(model.classes[-1])} from probability "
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
    scores = header[2:-1]
    return header == ["path", "class", *scores, "error"] and {own[:2] for own in scores} == {"p_"}


def _expand(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif films := [path / file for file in list_files(path) if not why_not_a_film(file)]:
            files += films
        else:
            raise CxrError(f"there are no films in {path}")
    return files


def _overlay_folder(model: Model, folder: Path) -> Path:
    from cxr_ray.scoring.saliency import has_grad_cam

    if not has_grad_cam(model):
        raise CxrError(f"Grad-CAM needs a convolutional network, and {model.folder.name} is none")
    if folder.exists() and any(folder.iterdir()):
        raise CxrError(f"Grad-CAM overlays go to a new or empty folder, and {folder} holds files")
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()


def _predict_with_ray(
    model: Model, overlays: Path | None, tasks: list[list[_File]]
) -> list[list[Prediction]]:
    from cxr_ray.cluster.session import ray_session
    from cxr_ray.cluster.tasks import map_shards

    with ray_session(Cluster()) as session:
        import ray

        # The films may lie anywhere, so each is its own witness.
        workspace, sent = session.workspace, ray.put(model)
        stamped = [
            [file._replace(stamp=workspace.witnessed_by(file.location).stamp) for file in task]
            for task in tasks
        ]
        work = partial(_predict_on_worker, sent, overlays, Workspace(workspace.relay))
        return map_shards(session, work, stamped, "predict")


@lru_cache(maxsize=1)
def _fetch(reference: Any) -> Any:
    import ray

    return ray.get(reference)


def _predict_on_worker(
    model: Any, overlays: Path | None, workspace: Workspace, files: list[_File]
) -> list[Prediction]:
    return _predict(_fetch(model), overlays, workspace, files)


def _predict(
    model: Model, overlays: Path | None, workspace: Workspace, files: list[_File]
) -> list[Prediction]:
    films, done = {}, {}
    for number, path, location, stamp in files:
        try:
            content = Workspace(workspace.relay, location, stamp).call(read_file, location)
            films[number, path] = decode(content, model.image_size).pixels
        except UnreadableFilm as error:
            done[number] = Prediction(path, None, {}, str(error))
    scores = model.probabilities(np.stack(list(films.values()))) if films else np.empty(0)
    for ((number, path), film), probs in zip(films.items(), scores, strict=True):
        called = int(model.calls(probs[None])[0])
        by_class = dict(zip(model.classes, probs.tolist(), strict=True))
        done[number] = Prediction(path, model.classes[called], by_class)
        if overlays:
            from cxr_ray.scoring.saliency import grad_cam, overlay

            # The row number keeps apart films that share a name.
            picture = overlay(film, grad_cam(model, film[None], [called])[0])
            workspace.call(_save, picture, overlays / f"{number:05}-{path.stem[:60]}.png")
    return [done[file.number] for file in files]


def _save(picture: Any, path: Path) -> None:
    picture.save(path)
