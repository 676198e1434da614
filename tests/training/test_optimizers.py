from typing import get_args

import pytest
import torch

from cxr_ray.config.networks import Optimizer
from cxr_ray.training.optimizers import OPTIMIZERS, SCHEDULES


def steps(name, gradients, rate=0.1):
    weight = torch.nn.Parameter(torch.ones(1, dtype=torch.float64))
    optimizer, values = OPTIMIZERS[name]([weight], lr=rate), []
    for gradient in gradients:
        weight.grad = torch.full_like(weight, gradient)
        optimizer.step()
        values.append(weight.item())
    return values


def test_ftrl_minimises_its_papers_objective():
    # The next weight minimises sum(g) w + sum(sigma (w - w_s)^2) / 2 + sigma_0 w^2 / 2, with
    # sigma the growth of sqrt(n) / rate. With n = 0.1, then 1, then 4 and a rate of 0.1:
    #   sigma = 3.162278, 6.837722, 10;  g = 0.948683, -1.732051
    #   w1 = (6.837722 - 0.948683) / 10;  w2 = (6.837722 + 10 w1 + 0.783368) / 20
    assert steps("ftrl", [0.9**0.5, -(3**0.5)]) == pytest.approx([0.5889039, 0.6755064], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "move"),
    [
        ("sgd", 0.05),
        ("adam", 0.1),
        ("adamax", 0.1),
        ("rmsprop", 0.1 / 0.1**0.5),
        ("adagrad", 0.05 / 0.35**0.5),
        ("adadelta", 0.05 * (1e-7 / (0.05 * 0.25 + 1e-7)) ** 0.5),
    ],
)
def test_first_steps_follow_keras_defaults(name, move):
    assert 1 - steps(name, [0.5])[0] == pytest.approx(move, rel=1e-5)


@pytest.mark.parametrize("name", get_args(Optimizer))
def test_each_optimizer_goes_downhill(name):
    first, second = steps(name, [1, 1])
    assert second < first < 1


def test_schedules():
    assert [SCHEDULES["cosine"](done) for done in (0, 0.5, 1)] == pytest.approx([1, 0.5, 0])
    assert [SCHEDULES["one-cycle"](done) for done in (0, 0.15, 1)] == pytest.approx([0.04, 1, 0])
