import os
from typing import get_args

import numpy as np
import pytest
import skops.io
from sklearn.preprocessing import FunctionTransformer

from cxr_ray import CxrError
from cxr_ray.config.baselines import Baseline
from cxr_ray.models.classical import dump_estimator, fit_estimator, load_estimator, logits


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", get_args(Baseline))
def test_every_model_learns_and_survives_storage(name, classes, tmp_path):
    labels = np.arange(120) % classes
    noise = np.random.default_rng(0).normal(0, 0.15, (120, 6))
    features = (noise + np.eye(6)[labels]).astype(np.float32)
    estimator = fit_estimator(name, features[:90], labels[:90], seed=0)
    (tmp_path / "model.skops").write_bytes(dump_estimator(estimator))
    scores = logits(load_estimator(tmp_path / "model.skops"), features[90:])
    assert scores.shape == (30, classes)
    assert np.array_equal(scores, logits(estimator, features[90:]))
    assert np.array_equal(scores.argmax(1), estimator.predict(features[90:]))
    assert np.mean(scores.argmax(1) == labels[90:]) > 0.85


def test_a_file_that_names_other_code_is_refused(tmp_path):
    skops.io.dump(FunctionTransformer(os.getcwd), tmp_path / "model.skops")
    with pytest.raises(CxrError, match="refused"):
        load_estimator(tmp_path / "model.skops")
