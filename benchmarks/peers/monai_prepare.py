"""MONAI's loading and anti-aliased resizing in its DataLoader: FILMS OUT."""

import os
import sys
from pathlib import Path

import numpy as np
from monai import data, transforms

if __name__ == "__main__":
    films, out = map(Path, sys.argv[1:])
    files = sorted(films.iterdir())
    gray = data.PILReader(converter=lambda image: image.convert("L"))
    load = transforms.Compose(
        [
            transforms.LoadImage(data.PydicomReader() if files[0].suffix == ".dcm" else gray),
            transforms.EnsureChannelFirst(channel_dim="no_channel"),
            transforms.Resize((224, 224), mode="area"),
            transforms.ToNumpy(dtype=np.uint8),
        ]
    )
    loader = data.DataLoader(data.Dataset(files, load), batch_size=50, num_workers=os.cpu_count())
    for number, batch in enumerate(loader):
        np.save(out / f"{number}.npy", np.asarray(batch))
