"""Lays out each case's films, one folder a class."""

import os
import shutil
import sys
from itertools import cycle, islice
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image

from benchmarks.bench import Bench
from cxr_ray.sources.phantom import phantom

CLASSES = ("normal", "covid")


def study_films(bench: Bench, count: int) -> Path:
    folder = bench.folder / f"films-{count}"
    if not bench.options.films:
        return phantoms(folder, count, 224)
    files = sorted(bench.options.films.rglob("*.[pj][np]g"))
    for label in CLASSES:
        own = [file for file in files if label in map(str.lower, file.parts[-3:-1])]
        own = [file for file in own if file.parent.name != "masks"][: count // 2]
        if len(own) < count // 2:
            sys.exit(f"--films needs {count // 2} films in a folder named {label}")
        (folder / label).mkdir(parents=True)
        for file in own:
            shutil.copyfile(file, folder / label / file.name)
    return folder


def phantoms(folder: Path, count: int, side: int) -> Path:
    for label in CLASSES:
        (folder / label).mkdir(parents=True)
    with Pool() as pool:
        pool.starmap(_save, [(folder / CLASSES[k % 2] / f"{k}.jpg", k, side) for k in range(count)])
    return folder


def fullsize_films(bench: Bench, suffix: str, count: int) -> Path:
    """The few originals, over and over. One small film makes up the second class."""
    folder = phantoms(bench.folder / suffix, 1, 224)
    (originals := bench.folder / f"originals-{suffix}").mkdir()
    if not bench.options.fullsize:
        _save(originals / f"phantom.{suffix}", 1, 1024)
    for file in bench.options.fullsize.glob(f"*.{suffix}") if bench.options.fullsize else []:
        shutil.copyfile(file, originals / file.name)
    if not any(originals.iterdir()):
        sys.exit(f"--fullsize holds no .{suffix} file")
    for number, file in enumerate(islice(cycle(sorted(originals.iterdir())), count)):
        os.link(file, folder / CLASSES[1] / f"{number}.{suffix}")
    return folder


def _save(path: Path, seed: int, side: int) -> None:
    rng = np.random.default_rng(seed)
    pixels = phantom(rng, rng, CLASSES[seed % 2], side)
    if path.suffix == ".dcm":
        dataset = pydicom.Dataset()
        dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
        dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
        dataset.save_as(path, enforce_file_format=True)
    else:
        Image.fromarray(pixels).save(path, quality=92)
