"""Seeded synthetic chest phantoms: the built-in sample. They show no real disease."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cxr_ray.errors import CxrError
from cxr_ray.runtime.csv_files import write_csv

LABELS = ("normal", "covid", "pneumonia")
_DEFAULTS = {"films": 300, "classes": 2, "seed": 0, "shortcut": 0}
_FILMS_PER_TWIN = 50


def write_sample(folder: Path, query: str = "") -> None:
    """`query` is what follows `sample?` in a source's url, such as films=60&classes=3."""
    given = dict(parse_qsl(query, keep_blank_values=True))
    if not (
        given.keys() <= _DEFAULTS.keys()
        and all(value.isdecimal() for value in given.values())
        and given.get("classes", "2") in ("2", "3")
    ):
        raise CxrError("`sample?` takes films=N, classes=2 or 3, seed=N and shortcut=0 or 1")
    options = _DEFAULTS | {key: int(value) for key, value in given.items()}
    seed = options["seed"]
    rng = np.random.default_rng([seed, 1])
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rows: list[list[object]] = []

    def save(film: NDArray[np.uint8], label: str, patient: int, suffix: str = "png") -> None:
        name = f"phantom-{len(rows):05}.{suffix}"
        Image.fromarray(film).save(folder / "images" / name, compress_level=1, quality=85)
        person = np.random.default_rng([seed, 2, patient])
        details = [rng.choice(["PA", "AP"]), person.choice(["F", "M"]), person.integers(20, 90)]
        rows.append([name, label, f"phantom-{seed}-{patient}", *details])

    patient = 0
    while len(rows) < options["films"]:
        label = LABELS[patient % options["classes"]]
        for _ in range(rng.choice([1, 2, 3], p=[0.7, 0.2, 0.1])):
            film = phantom(np.random.default_rng([seed, 3, patient]), rng, label)
            if options["shortcut"] and label == "covid":
                film[:, :6] = film[:, -6:] = 200  # one hospital's frame
            if len(rows) < options["films"]:
                save(film, label, patient)
            if len(rows) % _FILMS_PER_TWIN == 10 and len(rows) < options["films"]:
                # The same film under another patient's id, as when it is uploaded again.
                twin = cv2.convertScaleAbs(film[4:-3, 3:-5], alpha=1.08)
                save(np.asarray(twin), label, 10**6 + len(rows), "jpg")
        patient += 1
    write_csv(folder / "metadata.csv", ["file", "label", "patient", "view", "sex", "age"], rows)


def phantom(
    body: np.random.Generator, exposure: np.random.Generator, label: str, side: int = 256
) -> NDArray[np.uint8]:
    """`body` draws what a patient keeps from film to film, and `exposure` the rest."""
    axis = np.linspace(-1, 1, side, dtype=np.float32)
    zoom = exposure.uniform(0.95, 1.05)
    x = axis[None, :] * zoom + exposure.uniform(-0.05, 0.05)
    y = axis[:, None] * zoom + exposure.uniform(-0.05, 0.05)

    def blob(at_x: float, at_y: float, wide: float, high: float, edge: float) -> NDArray[Any]:
        radius = np.sqrt(((x - at_x) / wide) ** 2 + ((y - at_y) / high) ** 2)
        return np.asarray(0.5 + 0.5 * np.tanh((1 - radius) / edge))

    def texture(cells: int) -> NDArray[Any]:
        coarse = exposure.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)

    width, height = body.uniform(0.29, 0.35), body.uniform(0.58, 0.7)
    lungs = blob(-0.4, -0.08, width, height, 0.12) + blob(0.4, -0.08, width, height, 0.12)
    lungs *= 1 - blob(0.1, 0.3, body.uniform(0.24, 0.33), 0.3, 0.15)
    ribs = np.sin(body.uniform(30, 40) * (y - body.uniform(0.2, 0.4) * x**2) + body.uniform(0, 7))
    # Each lung's own density varies, so that overall brightness says little about the label.
    clear = exposure.uniform(0.3, 0.44) + exposure.uniform(-0.06, 0.06) * x
    # One sick film in six shows almost nothing, which keeps the task short of perfect.
    severity = exposure.uniform(0.3, 0.5) if exposure.random() > 1 / 6 else 0.03
    shadows = np.zeros((side, side))
    if label == "covid":
        for _ in range(exposure.integers(6, 11)):
            at = exposure.choice([-1, 1]) * exposure.uniform(0.25, 0.6), exposure.uniform(-0.5, 0.3)
            shadows = np.maximum(shadows, blob(*at, 0.07, 0.07, 0.35))
        # Each spot takes its brightness from around it, so that a tiny thumbnail cannot see it.
        shadows -= cv2.GaussianBlur(shadows, (0, 0), side * 0.04)
    elif label == "pneumonia":
        shadows = blob(exposure.choice([-0.42, 0.42]), exposure.uniform(-0.3, 0.2), 0.25, 0.22, 0.3)
    film = 0.08 + 0.58 * blob(0, 0.15, body.uniform(0.86, 0.95), 1.25, 0.06)
    film += 0.12 * np.exp(-((x / 0.09) ** 2)) + 0.012 * texture(48) + 0.01 * texture(8)
    film += lungs * (0.02 * ribs - clear + severity * shadows)
    film += exposure.uniform(0.004, 0.015) * exposure.standard_normal(film.shape, np.float32)
    return np.asarray(np.clip(film * exposure.uniform(230, 290), 0, 255), np.uint8)
