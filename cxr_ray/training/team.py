"""The workers that train one fold together. Each takes a share of every batch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed

_STEPS_BETWEEN_VOTES = 8  # a vote makes a GPU wait


class Team:
    """Without a store to meet in, a team of one."""

    def __init__(
        self,
        device: torch.device,
        store: Any = None,
        rank: int = 0,
        size: int = 1,
    ) -> None:
        self.device, self.rank, self.size = device, rank, size
        self.steps = 0
        if store is not None:
            distributed.init_process_group(backend(device), store=store, rank=rank, world_size=size)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replaces each tensor by its sum over the team, in one message."""
        if self.size == 1 or not tensors:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape))

    def agrees(self, wish: bool) -> bool:
        """Call at every step. Turns true for all at the same step, soon after any one wishes it."""
        self.steps += 1
        if self.size == 1:
            return wish
        if self.steps % _STEPS_BETWEEN_VOTES:
            return False
        votes = torch.tensor([float(wish)], device=self.device)
        self.add_up([votes])
        return bool(votes)


def backend(device: torch.device) -> str:
    return "nccl" if device.type == "cuda" else "gloo"
