import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from cxr_ray.models.architectures import Conv, Pool
from cxr_ray.models.kernels import conv_pool


def gradients(function, maps, layer):
    pooled = function(maps, layer).relu()
    weights = torch.rand(pooled.shape, generator=torch.manual_seed(1))
    return pooled, *torch.autograd.grad((pooled * weights).sum(), [maps, *layer.parameters()])


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize(("channels", "side"), [(1, 4), (5, 9), (32, 14), (35, 23)])
def test_it_equals_torchs_own_on_any_number_of_threads(channels, side, padding, monkeypatch):
    monkeypatch.setattr(conv_pool, "_FORWARD_VALUES", 3 * 7 * side * side)
    monkeypatch.setattr(conv_pool, "_BACKWARD_VALUES", 2 * 7 * side * side)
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


@pytest.mark.parametrize(("channels", "side"), [(5, 9), (32, 23)])
def test_in_bfloat16_it_equals_torchs_own_but_for_rounding(channels, side):
    torch.manual_seed(0)
    layer = Conv(channels, 7, 3).to(memory_format=torch.channels_last)
    maps = torch.randn(3, side, side, channels).permute(0, 3, 1, 2).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        expected = gradients(lambda maps, layer: functional.max_pool2d(layer(maps), 2), maps, layer)
        found = gradients(conv_pool.conv_pool, maps, layer)
    assert torch.equal(found[0], expected[0])
    for own, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(own, theirs, rtol=0, atol=theirs.abs().max().item() / 100)


@settings(max_examples=60)
@given(
    # Each count of channels is compiled apart, so these are the ones above.
    shape=st.tuples(st.integers(1, 4), st.sampled_from([1, 5, 35]), *[st.integers(4, 40)] * 2),
    filters=st.integers(1, 40),
    padding=st.integers(0, 1),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
    step=st.integers(1, 2),
)
def test_any_shape_and_layout_equals_torchs_own(shape, filters, padding, layout, step):
    torch.manual_seed(0)
    layer = Conv(shape[1], filters, 3, padding=padding).to(memory_format=layout)
    wide = torch.randn(*shape[:3], shape[3] * step).contiguous(memory_format=layout)
    maps = wide[..., ::step].requires_grad_()
    expected = gradients(lambda maps, layer: functional.max_pool2d(layer(maps), 2), maps, layer)
    found = gradients(conv_pool.conv_pool, maps, layer)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        *(
            (options, (1, 4, 12, 12))
            for options in (
                {"kernel_size": 5}, {"stride": 2}, {"dilation": 2}, {"groups": 2}, {"bias": False},
                {"padding": (1, 0)}, {"padding": 1, "padding_mode": "reflect"},
            )
        ),
        *(({}, shape) for shape in ((1, 3, 12, 12), (4, 12, 12), (0, 4, 12, 12), (1, 4, 3, 12))),
    ],
)  # fmt: skip
def test_what_the_loops_cannot_take_is_refused(options, shape):
    with pytest.raises(ValueError, match="takes"):
        conv_pool.conv_pool(torch.zeros(shape), nn.Conv2d(4, 4, **{"kernel_size": 3} | options))


@pytest.mark.parametrize("value", [float("nan"), -float("nan"), float("inf"), -1.5])
def test_pooling_keeps_negatives_and_the_signs_of_divergence(value):
    layer, maps = Conv(5, 7, 3), torch.zeros(1, 5, 6, 6)
    layer.bias.data.fill_(value)
    expected = torch.full((1, 7, 2, 2), value)
    torch.testing.assert_close(conv_pool.conv_pool(maps, layer), expected, equal_nan=True)


@pytest.mark.parametrize("side", [2, 7, 8])
def test_pooling_without_a_gradient_equals_torchs_own(side):
    maps = torch.randn(2, 3, side, side)
    assert torch.equal(Pool()(maps), functional.max_pool2d(maps, 2))
