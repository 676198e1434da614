import pytest
import torch
from torch.nn import functional

from cxr_ray.models import conv_pool
from cxr_ray.models.architectures import Conv, Pool


def gradients(function, maps, layer):
    pooled = function(maps, layer).relu()
    weights = torch.rand(pooled.shape, generator=torch.manual_seed(1))
    return pooled, *torch.autograd.grad((pooled * weights).sum(), [maps, *layer.parameters()])


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize(("channels", "side"), [(1, 4), (5, 9), (32, 14)])
def test_it_equals_torchs_own_on_any_number_of_threads(channels, side, padding, monkeypatch):
    monkeypatch.setattr(conv_pool, "_SLICE_VALUES", 2 * 7 * side * side)
    torch.manual_seed(0)
    layer, maps = Conv(channels, 7, 3, padding=padding), torch.randn(5, channels, side, side)
    maps[0] = 1  # ties
    maps.requires_grad_()
    expected = gradients(lambda maps, layer: functional.max_pool2d(layer(maps), 2), maps, layer)
    found = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        found.append(gradients(conv_pool.conv_pool, maps, layer))
    torch.testing.assert_close(found[0], expected, atol=1e-4, rtol=1e-4)
    assert all(map(torch.equal, *found))


@pytest.mark.parametrize("side", [2, 7, 8])
def test_pooling_without_a_gradient_equals_torchs_own(side):
    maps = torch.randn(2, 3, side, side)
    assert torch.equal(Pool()(maps), functional.max_pool2d(maps, 2))
