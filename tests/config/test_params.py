import pytest
from helpers import SMALL, small_params

from cxr_ray import CxrError
from cxr_ray.config import params
from cxr_ray.config.networks import Network
from cxr_ray.config.recipes import load_recipe, overlay
from cxr_ray.stages.link import complete_for_dvc


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"networks": {"cnn": {"learning_rate": -1}}}, r"cnn\.learning_rate: takes greater than 0"),
        ({"networks": {"cnn": {"learning_rate": "fast"}}}, "takes a valid number, not 'fast'"),
        ({"networks": {"cnn": {"optimizer": "adamw"}}}, r"cnn\.optimizer: takes 'adam', 'sgd'"),
        ({"networks": {"cnn": {"epoch": 3}}}, r"cnn\.epoch: .*did you mean epochs"),
        ({"networks": {"cnn": {"epochs": True}}}, r"cnn\.epochs: takes a valid integer"),
        ({"networks": {"cnn": {"input_size": 16}}}, "`input_size` takes at least 24"),
        ({"networks": {"cnn": {"input_size": 100}}}, r"input_size: takes at most image\.size"),
        ({"networks": {"cnn": {"layers": ["conv", "flatten"]}}}, "takes conv N.*not 'conv'"),
        ({"networks": {"cnn": {"layers": ["dense", "flatten"]}}}, "then one flatten"),
        ({"networks": {"a; b": {}}}, "a name is a letter"),
        ({"split": {"test": 0.33}}, r"split\.test: takes a multiple of 0\.05"),
        ({"split": {"folds": 1}}, r"split\.folds: takes greater than or equal to 2"),
        ({"classes": ["a", "A"]}, "classes: each name may appear once"),
        ({"sources": {"sample": {"labels": {"x": "flu"}}}}, r"labels\.x: takes one of \['normal'"),
        ({"sources": {"sample": {"external": True}}}, "at least one needs"),
        ({"sources": {"sample": {"patient_pattern": "("}}}, "regular expression"),
        ({"sources": {"own": {}}}, r"sources\.own\.url: Field required"),
        ({"ensembles": {"vote": ["cnn", "svm"]}}, r"ensembles\.vote: takes one of \['cnn'\]"),
        ({"tune": {"grid": {"network": "dnn"}}}, r"tune\.grid\.network"),
    ],
)
def test_a_bad_setting_names_its_key_and_what_it_takes(change, message):
    with pytest.raises(CxrError, match=message):
        params.validate(overlay(SMALL, change))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_read_back_as_written(tmp_path, encoding):
    settings = small_params(
        classes=["no", "007", "é: #x"], networks={"cnn": {"learning_rate": 1e-6}}
    )
    (tmp_path / "params.yaml").write_text(params.render(settings), encoding, newline="\r\n")
    assert params.load(tmp_path / "params.yaml") == settings


def test_every_setting_is_written_out_under_a_comment(tmp_path):
    text = params.render(small_params())
    (tmp_path / "params.yaml").write_text(text)
    assert params.read_yaml(tmp_path / "params.yaml") == small_params().model_dump()
    assert "# Rows a step\n    batch_size: 32\n" in text


def test_omitted_keys_train_in_minutes_and_the_studys_are_in_its_recipe():
    plain, backbone = Network(), Network(backbone="resnet18")
    assert (plain.learning_rate, plain.epochs) == (1e-3, 10)
    assert (backbone.layers, backbone.epochs) == (["average", "dropout"], 3)
    study = params.validate(load_recipe("binary-cnn").settings).networks["cnn"]
    assert study == Network(learning_rate=1e-6, epochs=300)


@pytest.mark.parametrize("text", ["", "a: [", "image: {}\nimage: {}"])
def test_broken_files(tmp_path, text):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(CxrError, match=r"params\.yaml"):
        params.load(tmp_path / "params.yaml")


def test_an_empty_section_is_omitted_and_the_input_is_at_most_the_stored_size():
    settings = params.validate(SMALL | {"split": None, "networks": {"net": {"backbone": "vgg16"}}})
    assert (settings.split.folds, settings.networks["net"].input_size) == (5, 64)


def test_keys_that_are_no_text_are_quoted_as_typed(workspace):
    params.PARAMS.write_text(
        "networks: {cnn: {}}\nimage:\nsources:\n"
        "  a: {url: x, labels: &own {01: covid, 1.10: normal}}\n"
        "  b:\n    url: x\n    labels:\n      <<: *own\n      2: covid  # mine\n"
    )
    complete_for_dvc(params.load())
    written = params.read_yaml(params.PARAMS)
    assert written["sources"]["b"]["labels"] == {"01": "covid", "1.10": "normal", "2": "covid"}
    assert "# mine" in params.PARAMS.read_text()
    assert written["image"] == {"size": 224}
