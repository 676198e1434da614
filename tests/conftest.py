import contextlib
import os
from pathlib import Path

import pytest
from helpers import run_stages, small_params
from hypothesis import HealthCheck, settings

from cxr_ray.config.cluster import Cluster
from cxr_ray.runtime.session import ray_session

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Tests never join the developer's cluster, download weights or ask a cloud for credentials.
os.environ.pop("RAY_ADDRESS", None)
os.environ.update(HF_HUB_OFFLINE="1", AWS_EC2_METADATA_DISABLED="true", DVC_NO_ANALYTICS="1")


@pytest.fixture(scope="session")
def ray_cluster():
    with ray_session(Cluster(cpus=2)):
        yield


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return Path.cwd()


@pytest.fixture(scope="session")
def finished_run(ray_cluster, tmp_path_factory):
    """Every stage, once, with every kind of model and a class name that is markup and a formula."""
    folder = tmp_path_factory.mktemp("finished")
    hostile = "=<script>document.title='run'</script>$x$"
    table = {"table": "metadata.csv", "labels": {"covid": hostile}}
    table["columns"] = {key: key for key in ("patient", "view", "sex", "age")}
    params = small_params(
        classes=["normal", hostile],
        sources={
            "sample": {"url": "sample?films=120", **table},
            "elsewhere": {"url": "sample?films=20&seed=5", "external": True, **table},
        },
        networks={
            "cnn": {
                "epochs": 8,
                "centre": True,
                "learning_rate": 2e-3,
                "batch_size": 16,
                "dropout": 0.1,
            }
        },
        baselines={"models": ["random-forest", "svm"], "features": "cnn"},
        ensembles={"vote": ["cnn", "random-forest", "svm"]},
    )
    with contextlib.chdir(folder):
        run_stages(params)
    return folder, params


@pytest.fixture
def finished(finished_run, monkeypatch):
    folder, params = finished_run
    monkeypatch.chdir(folder)
    return params
