"""The binary CNN in plain PyTorch: train FILMS PRECISION, save, or predict FILMS."""

import csv
import sys
import time
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader

LAYOUT = torch.channels_last  # as PyTorch's tuning guide advises


def network(side: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(3, 32, 3), nn.ReLU(inplace=True)]
    side -= 2
    for before, after in ((32, 64), (64, 64), (64, 128)):
        layers += [
            nn.Conv2d(before, after, 3),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Dropout(0.25),
        ]
        side = (side - 2) // 2
    head = [nn.Linear(128 * side * side, 64), nn.ReLU(), nn.Dropout(0.25), nn.Linear(64, 1)]
    return nn.Sequential(*layers, nn.Flatten(), *head)


def folder(path: str, side: int) -> Any:
    from torchvision.datasets import ImageFolder
    from torchvision.transforms import v2

    return ImageFolder(path, v2.Compose([v2.Resize((side, side)), v2.PILToTensor()]))


def training_rate(batches: Any, side: int, device: str, mixed: bool = True) -> float:
    torch.backends.cudnn.benchmark = True
    model = network(side).to(device, memory_format=LAYOUT)
    optimizer = torch.optim.Adam(model.parameters(), 1e-6, fused=True)
    started, images = 0.0, 0
    for films, labels in batches:
        inputs = films.to(device, non_blocking=True, memory_format=LAYOUT) / 255
        with torch.autocast(device, torch.bfloat16, enabled=mixed):
            targets = labels.to(device, non_blocking=True).float()
            loss = nn.functional.binary_cross_entropy_with_logits(model(inputs)[:, 0], targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if started:
            images += len(films)
        else:
            loss.item()  # waits for the device
            started = time.perf_counter()
    loss.item()
    return images / (time.perf_counter() - started)


def train(films: str, precision: str) -> None:
    loader = DataLoader(folder(films, 224), 32, shuffle=True, num_workers=1)
    rate = training_rate(islice(loader, 8), 224, "cpu", precision == "bfloat16")
    print(f"{rate:.2f} images/s")


def save() -> None:
    torch.save([network(64).state_dict() for _ in range(5)], "folds.pt")


@torch.inference_mode()
def predict(films: str) -> None:
    models = [network(64).to(memory_format=LAYOUT).eval() for _ in range(5)]
    for model, state in zip(models, torch.load("folds.pt"), strict=True):
        model.load_state_dict(state)
    dataset, scores = folder(films, 64), []
    for batch, _ in DataLoader(dataset, 32):
        inputs = batch.to(memory_format=LAYOUT) / 255
        scores += torch.cat([model(inputs).sigmoid() for model in models], 1).mean(1).tolist()
    with Path("out.csv").open("w") as file:
        csv.writer(file).writerows(zip(dataset.samples, scores, strict=True))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
