"""torchvision v2 in a DataLoader, gray, from our shards to shards like ours: SHARDS OUT."""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from cxr_ray.data import tables

# It cannot repeat the edge, and fills with black. Our warp is bilinear too.
TRANSFORM = v2.Compose(
    [
        v2.RandomAffine(15, (0.2, 0.2), (0.8, 1.2), 0.2, v2.InterpolationMode.BILINEAR),
        v2.ColorJitter(brightness=0.2),
    ]
)


class Shards(Dataset[int]):
    """Each worker writes what it makes, so no pixels pass between processes."""

    def __init__(self, shards: str, out: str) -> None:
        self.paths, self.out = tables.shard_paths(Path(shards)), Path(out)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> int:
        ids, films = tables.read_shard(self.paths[index])
        gray = torch.tensor(films)[:, None]
        rows = [TRANSFORM(film) if variant else film for film in gray for variant in range(10)]
        path = self.out / self.paths[index].name
        tables.write_shard(path, torch.cat(rows).numpy(), image_id=np.repeat(ids, 10))
        return len(rows)


if __name__ == "__main__":
    print(sum(DataLoader(Shards(*sys.argv[1:]), None, num_workers=os.cpu_count() or 1)))
