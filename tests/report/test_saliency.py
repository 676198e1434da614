import numpy as np
import pytest
import torch

from cxr_ray import load_model
from cxr_ray.report.saliency import grad_cam


@pytest.mark.parametrize("place", [(20, 40), (44, 24)])
def test_the_heat_lies_on_the_evidence(finished, place):
    model = load_model("cnn")
    for network in model.networks:  # makes it a detector of brightness
        for name, weight in network.named_parameters():
            torch.nn.init.constant_(weight, 0 if name.endswith("bias") else 0.01)
    film = np.full((1, 64, 64), 127, np.uint8)
    film[0, place[0] - 2 : place[0] + 2, place[1] - 2 : place[1] + 2] = 255
    heat = grad_cam(model, film, [1])[0]
    assert np.argwhere(heat > 0.5).mean(axis=0) == pytest.approx(place, abs=3)
    assert grad_cam(model, film, [0]).max() == 0
