"""The training loop against plain mixed-precision PyTorch on one GPU: python -m benchmarks.gpu

It needs only torch and numpy. The pixels are random, which changes no timing on a GPU.
"""

import argparse
import sys
import time
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import multiprocessing
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.peers import torch_cnn
from cxr_ray.models.architectures import Classifier
from cxr_ray.training.fit import Fit, Fold
from cxr_ray.training.hardware import claim_device, room_for_rows
from cxr_ray.training.rows import Rows

SCHEDULE_IN_AN_HOUR = 5 * 300 * 38_400 / 3600
STUDY: dict[str, Any] = {
    "layers": ["conv 32", "conv 64", "pool", "dropout", "conv 64", "pool", "dropout",
               "conv 128", "pool", "dropout", "flatten", "dense", "dropout"],
    "backbone": None, "padding": "valid", "channels": 3, "centre": False, "dense_units": 64,
    "dropout": 0.25, "optimizer": "adam", "learning_rate": 1e-6, "schedule": "constant",
    "weight_decay": 0, "batch_size": 32, "epochs": 2, "rows_per_film": None, "plain_epochs": 0,
    "patience": None, "class_weights": False, "precision": "auto", "seed": 0,
}  # fmt: skip


def _data(options: argparse.Namespace) -> tuple[Any, Any]:
    shape = (options.rows, options.size, options.size)
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8), np.arange(options.rows) % 2


def _fold(options: argparse.Namespace, folds: int, barrier: Any) -> float:
    device = claim_device(not options.cpu, threads=1)
    films, labels = _data(options)
    rows = Rows([films], labels, device, room_for_rows(device, 1 / folds))
    settings: Any = SimpleNamespace(**STUDY, input_size=options.size)
    fold = Fold(0, np.arange(options.rows)[:, None], np.arange(options.rows // 40))
    epochs = Fit(Classifier(settings, 2), settings, rows, fold).epochs()
    next(epochs)  # cuDNN chooses its algorithms
    barrier.wait()
    started = time.perf_counter()
    next(epochs)
    return time.perf_counter() - started


def ours(options: argparse.Namespace, folds: int) -> float:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(folds) as pool:
        taken = pool.starmap(_fold, [(options, folds, manager.Barrier(folds))] * folds, 1)
    return float(folds * options.rows / max(taken))


def plain(options: argparse.Namespace) -> float:
    films, labels = map(torch.from_numpy, _data(options))
    dataset = TensorDataset(films[:, None].expand(-1, 3, -1, -1), labels)
    loader = DataLoader(dataset, 32, shuffle=True, num_workers=4, pin_memory=not options.cpu)
    return torch_cnn.training_rate(loader, options.size, "cpu" if options.cpu else "cuda")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=38_400)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--cpu", action="store_true", help="only to try this script")
    options = parser.parse_args()
    rates = {"plain PyTorch": plain(options)}
    rates |= {f"ours, folds_per_gpu {folds}": ours(options, folds) for folds in (1, 5)}
    for name, rate in rates.items():
        print(f"{name}: {rate:,.0f} images/s")
    peer, *own = rates.values()
    print(
        f"Ratio {max(own) / peer:.2f}; the targets are 2, and {SCHEDULE_IN_AN_HOUR:,.0f} images/s."
    )
    return int(max(own) < max(2 * peer, SCHEDULE_IN_AN_HOUR))


if __name__ == "__main__":
    sys.exit(main())
