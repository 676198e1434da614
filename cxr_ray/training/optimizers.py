"""The study's eight optimizers with Keras's defaults, and the learning-rate schedules."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor, optim


class Ftrl(optim.Optimizer):
    """FTRL-Proximal (McMahan et al. 2013) with Keras's defaults: no L1 or L2, power -0.5."""

    def __init__(self, params: Iterable[Tensor], lr: float, accumulator: float = 0.1) -> None:
        super().__init__(params, {"lr": lr, "accumulator": accumulator})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["squares"] = torch.full_like(weight, group["accumulator"])
                    state["linear"] = torch.zeros_like(weight)
                before = state["squares"].sqrt()
                after = state["squares"].addcmul_(weight.grad, weight.grad).sqrt()
                state["linear"] += weight.grad - (after - before) / group["lr"] * weight
                weight.copy_(-group["lr"] * state["linear"] / after)


OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "adam": partial(optim.Adam, eps=1e-7, fused=True),
    "sgd": optim.SGD,
    "rmsprop": partial(optim.RMSprop, alpha=0.9, eps=1e-7),
    "adadelta": partial(optim.Adadelta, rho=0.95, eps=1e-7),
    "adagrad": partial(optim.Adagrad, initial_accumulator_value=0.1, eps=1e-7),
    "adamax": partial(optim.Adamax, eps=1e-7),
    "nadam": partial(optim.NAdam, eps=1e-7),
    "ftrl": Ftrl,
}

_WARM_UP = 0.15


def _cosine(done: float) -> float:
    return 0.5 + 0.5 * math.cos(math.pi * done)


def _one_cycle(done: float) -> float:
    if done < _WARM_UP:
        return 0.04 + 0.96 * done / _WARM_UP
    return _cosine((done - _WARM_UP) / (1 - _WARM_UP))


# The share of the peak rate, by the share of steps done.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda _: 1.0,
    "cosine": _cosine,
    "one-cycle": _one_cycle,
}
