import hashlib

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from cxr_ray import CxrError
from cxr_ray.config import params
from cxr_ray.config.networks import Network
from cxr_ray.config.recipes import load_recipe
from cxr_ray.models.architectures import Classifier, Dropout


def films(count, side):
    return torch.randint(0, 256, (count, side, side), generator=torch.manual_seed(0)).byte()


def counts(model):
    return [
        sum(weight.numel() for weight in layer.parameters())
        for layer in model.trained
        if list(layer.parameters())
    ]


def test_the_main_studys_parameter_counts():
    table = counts(Classifier(Network(input_size=256), 2))
    assert table == [896, 18_496, 36_928, 73_856, 7_372_864, 65]
    assert sum(table) == 7_503_105
    assert sum(counts(Classifier(Network(), 2))) == 5_668_097


def test_the_soft_vote_studys_flatten():
    settings = params.validate(load_recipe("soft-vote").settings).networks["cnn"]
    assert counts(Classifier(settings, 2))[-2] == 25_088 * 64 + 64
    assert len(settings.layers) + 1 == 20


def test_the_fast_network_equals_a_plain_one():
    torch.manual_seed(0)  # with one seed in ten, rounding breaks a near tie the other way
    fast = Classifier(Network(input_size=48, dropout=0), 2).train()
    fast.initialise()
    plain = nn.Sequential(
        *(nn.Conv2d(3, 32, 3), nn.ReLU()),
        *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(64, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(64, 128, 3), nn.ReLU(), nn.MaxPool2d(2)),
    )
    head = nn.Sequential(nn.Linear(4 * 4 * 128, 64), nn.ReLU(), nn.Linear(64, 1))
    pairs = list(zip(fast.parameters(), [*plain.parameters(), *head.parameters()], strict=True))
    for own, other in pairs:
        other.data.copy_(own.data)
    pixels, labels = films(6, 48), torch.tensor([0, 1, 1, 0, 1, 0])
    colour = pixels[:, None].repeat(1, 3, 1, 1) / 255
    expected = head(plain(colour).permute(0, 2, 3, 1).flatten(1))[:, 0].sigmoid()
    functional.binary_cross_entropy(expected, labels.float()).backward()
    logits = fast(pixels)
    functional.cross_entropy(logits, labels).backward()
    torch.testing.assert_close(logits.softmax(1)[:, 1], expected)
    for own, other in pairs:
        assert other.grad.abs().max() > 0
        torch.testing.assert_close(own.grad, other.grad, rtol=1e-3, atol=1e-6)


def test_feature_maps_stay_channels_last():
    model = Classifier(Network(input_size=32), 2).train()
    values = model.frozen(films(2, 32))
    for layer in model.trained[:14]:
        values = layer(values)
        assert values.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("rate", [0.1, 0.25, 0.35])
def test_dropout_has_its_rate_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    values = torch.ones(8, 32, 128, 128).contiguous(memory_format=torch.channels_last)
    dropped = Dropout(rate)(values)
    assert (dropped == 0).double().mean() == pytest.approx(rate, abs=7e-4)
    assert dropped.max() == pytest.approx(1 / (1 - rate))
    assert not torch.equal(dropped, Dropout(rate)(values))
    assert torch.equal(Dropout(rate).eval()(values), values)


def test_l2_counts_only_its_own_layer():
    model = Classifier(Network(layers=["flatten", "dense 4 l2=0.5", "dense 3"], input_size=8), 3)
    assert model.penalty().item() == pytest.approx(
        0.5 * model.trained[1].weight.square().sum().item()
    )
    assert model(films(2, 8)).shape == (2, 3)


@pytest.mark.parametrize(
    "name",
    [
        "vgg16",
        "resnet50",
        "inception_v3",
        "resnet18",
        "densenet121",
        "efficientnet_b0",
        "mobilenetv3_large_100",
    ],
)
def test_backbones_split_into_frozen_and_trained_blocks(name):
    settings = Network(backbone=name, trainable_layers=2, layers=["average"], input_size=80)
    model = Classifier(settings, 3, pretrained=False).train()
    model(films(2, 80)).sum().backward()
    assert model.head_start >= 2
    assert all(weight.grad is not None for weight in model.trained.parameters())
    assert {weight.grad for weight in model.frozen.parameters()} == {None}
    assert not any(layer.training for layer in model.frozen.modules())


def test_local_weights_give_timms_own_features(tmp_path):
    reference = timm.create_model("test_resnet").eval()
    save_file(reference.state_dict(), path := tmp_path / "weights.safetensors")
    settings = {"backbone": "test_resnet", "layers": ["average"], "weights": str(path)}
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    with pytest.raises(CxrError, match=f"weights_checksum.*{checksum}"):
        Classifier(Network(**settings), 2)
    model = Classifier(Network(**settings, weights_checksum=checksum, trainable_layers=1), 2)
    model.initialise()
    mean, std = (
        torch.tensor(reference.pretrained_cfg[key])[:, None, None] for key in ("mean", "std")
    )
    expected = reference.forward_features((films(2, 64)[:, None] / 255 - mean) / std).mean((2, 3))
    torch.testing.assert_close(model.features(films(2, 64)), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "test_efficientnet"}, "no weights for test_efficientnet"),
        ({"backbone": "resnet18", "weights": "absent.safetensors"}, "there is no file"),
        ({"backbone": "resnet19"}, "takes a timm model"),
    ],
)
def test_missing_weights_are_an_error(settings, message):
    with pytest.raises(CxrError, match=message):
        Classifier(Network(layers=["average"], **settings), 2)


def test_a_backbone_named_alone_is_rebuilt_whole_for_its_stored_weights(tmp_path):
    weights = timm.create_model("resnet18", zero_init_last=False).state_dict()
    save_file(weights, file := tmp_path / "model.safetensors")
    checksum = hashlib.sha256(file.read_bytes()).hexdigest()
    settings = Network(backbone="resnet18", weights=str(file), weights_checksum=checksum)
    trained, rebuilt = (Classifier(settings, 2, pretrained=own) for own in (True, False))
    rebuilt.load_state_dict(trained.state_dict())
    films = torch.randint(256, (2, 224, 224), dtype=torch.uint8)
    assert torch.equal(rebuilt(films), trained(films))
