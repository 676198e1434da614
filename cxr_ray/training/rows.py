"""A network's labelled inputs, served in batches from memory, a device or a disk."""

import math
import os
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.intp]


class DiskChunk:
    """Films in a raw file. Read and not mapped, they add nothing to the process's memory."""

    dtype = np.dtype(np.uint8)

    def __init__(self, file: IO[bytes], shape: tuple[int, ...]) -> None:
        self.file, self.shape, self.nbytes = file, shape, math.prod(shape)
        self.row_bytes = math.prod(shape[1:])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, row: int) -> NDArray[np.uint8]:
        content = os.pread(self.file.fileno(), self.row_bytes, row * self.row_bytes)
        return np.frombuffer(content, np.uint8).reshape(self.shape[1:])


class Rows:
    """A chunk holds uint8 films (row, y, x) or a frozen backbone's outputs (row, y, x, channel).

    Chunks may be read-only and shared with other processes. If they all fit in `room` bytes, they
    are moved to the device once.
    """

    def __init__(
        self,
        chunks: Sequence[NDArray[Any] | DiskChunk],
        labels: Indices,
        device: torch.device,
        room: int = 0,
    ) -> None:
        self.chunks, self.labels, self.device = chunks, labels, device
        self.starts = np.cumsum([0, *map(len, chunks)])
        self.resident: Tensor | None = None
        if sum(chunk.nbytes for chunk in chunks) <= room:
            first = self._gather(np.zeros(1, np.intp))
            self.resident = first.new_empty(len(labels), *first.shape[1:])
            for start, end in zip(self.starts[:-1], self.starts[1:], strict=True):
                self.resident[start:end] = self._gather(np.arange(start, end))

    def batch(self, indices: Indices) -> tuple[Tensor, Tensor]:
        resident = self.resident
        inputs = self._gather(indices) if resident is None else resident[self._move(indices)]
        inputs = inputs.permute(0, 3, 1, 2) if inputs.ndim == 4 else inputs
        return inputs, self._move(self.labels[indices])

    def _gather(self, indices: Indices) -> Tensor:
        chunks = np.searchsorted(self.starts, indices, "right") - 1
        places = zip(chunks.tolist(), (indices - self.starts[chunks]).tolist(), strict=True)
        return self._move(np.stack([self.chunks[chunk][row] for chunk, row in places]))

    def _move(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device, non_blocking=True)
