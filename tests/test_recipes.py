import hashlib
import json

import numpy as np
import pytest
import timm
from helpers import run_stages
from safetensors.torch import save_file

from cxr_ray import paths, predict_files
from cxr_ray.config import params
from cxr_ray.config.recipes import load_recipe, overlay, recipe_names
from cxr_ray.report.results import Results
from cxr_ray.training.saving import model_folder


def shrunk(name):
    """The recipe on phantoms, small, with one tiny backbone standing in for the pretrained ones."""
    own = load_recipe(name).settings
    full = params.validate(own if "sources" in own else own | {"sources": {"data": {"url": "x"}}})
    settings = full.model_dump()
    classes = len(full.classes)
    settings["sources"] = {
        f"source{seed}": {
            "url": f"sample?films={18 * classes}&classes={classes}&seed={seed}",
            "table": "metadata.csv",
            "external": external,
        }
        for seed, external in enumerate(sorted({own.external for own in full.sources.values()}))
    }
    networks = {}
    for key, network in settings["networks"].items():
        network |= {"input_size": 32, "epochs": 2, "plain_epochs": min(network["plain_epochs"], 1)}
        if network["backbone"]:
            network |= {"backbone": "test_resnet"}
            network["trainable_layers"] = network["trainable_layers"] and 1
        if network not in networks.values():
            networks[key] = network
    for search in settings["tune"].values():
        search["space"]["epochs"], search["folds"] = [1, 2], 1
    small = {"image": {"size": 64}, "split": {"folds": 2}, "baselines": {"size": 8}}
    small |= {"augment": {"factor": min(full.augment.factor, 2)}, "evaluate": {"resamples": 100}}
    return overlay(settings | {"networks": networks}, small | {"cluster": {"cpus": 1}})


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_runs_shrunk(name, ray_cluster, workspace):
    weights = workspace / "weights.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), weights)
    settings = shrunk(name)
    for network in settings["networks"].values():
        if network["backbone"]:
            checksum = hashlib.sha256(weights.read_bytes()).hexdigest()
            network |= {"weights": str(weights), "weights_checksum": checksum}
    settings = params.validate(settings)
    run_stages(settings)

    scores = json.loads(paths.METRICS.read_text())["models"]
    assert list(scores) == settings.model_names
    section = "test" if settings.split.test else "pooled"
    assert all(0 <= model[section]["auc"] <= 1 for model in scores.values())
    assert all((paths.SEARCHES / search / "optimizers.csv").exists() for search in settings.tune)
    weights.unlink()
    for model, card in Results.load(settings).models.items():
        cases = card.cases.subset("test" if settings.split.test else "cv")
        files = [paths.RAW / "source0" / path for path in cases.films["path"]]
        rows = predict_files(model_folder(settings, model), files)
        probs = np.array([list(row.probabilities.values()) for row in rows])
        assert np.allclose(probs.sum(axis=1), 1)
        assert not settings.split.test or np.allclose(probs, cases.probs, atol=1e-3)
