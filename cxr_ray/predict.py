"""A stored model and files in, probabilities out."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cxr_ray.config.cluster import Cluster
from cxr_ray.errors import CxrError, UnreadableFilm
from cxr_ray.imaging.decode import decode, read_file
from cxr_ray.models.stored import Model, load_model
from cxr_ray.runtime.progress import progress_bar
from cxr_ray.runtime.workspace import Workspace
from cxr_ray.sources.files import list_films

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


def _expand(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif films := [path / file for file in list_films(path)]:
            files += films
        else:
            raise CxrError(f"there are no films in {path}")
    return files


def _overlay_folder(model: Model, folder: Path) -> Path:
    from cxr_ray.report.saliency import has_grad_cam

    if not has_grad_cam(model):
        raise CxrError(f"Grad-CAM needs a convolutional network, and {model.folder.name} is none")
    if folder.exists() and any(folder.iterdir()):
        raise CxrError(f"Grad-CAM overlays go to a new or empty folder, and {folder} holds files")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")  # they show films, and carry their names
    return folder.resolve()


def _predict_with_ray(
    model: Model, overlays: Path | None, tasks: list[list[_File]]
) -> list[list[Prediction]]:
    from cxr_ray.runtime.session import ray_session
    from cxr_ray.runtime.tasks import map_shards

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
            from cxr_ray.report.saliency import grad_cam, overlay

            # The row number keeps apart films that share a name.
            picture = overlay(film, grad_cam(model, film[None], [called])[0])
            workspace.call(_save, picture, overlays / f"{number:05}-{path.stem[:60]}.png")
    return [done[file.number] for file in files]


def _save(picture: Any, path: Path) -> None:
    picture.save(path)
