"""Each file in infra/ under its validator. None of this starts a container or a job."""

import json
import shutil

import kubernetes_validate
import pytest
from helpers import ROOT, shell
from ruamel.yaml import YAML

pytestmark = pytest.mark.cluster
INFRA = ROOT / "infra"


def tool(name, *arguments, **options):
    if not shutil.which(name):
        pytest.skip(f"needs {name} on the PATH")
    return shell(name, *arguments, **options)


@pytest.mark.parametrize(
    "command",
    [
        ("dockerfile-utils", "lint", "Dockerfile"),
        ("shellcheck", "slurm.sh"),
        ("actionlint", "metrics-diff.yml"),
    ],
    ids=lambda command: command[-1],
)
def test_the_linter_has_nothing_to_say(command):
    assert tool(*command, cwd=INFRA).stdout.strip() == ""


def test_compose_needs_a_token_and_publishes_no_port():
    command = ("docker-compose", "--file", INFRA / "compose.yaml", "config", "--format", "json")
    assert "RAY_AUTH_TOKEN" in tool(*command, check=False, PROJECT="/films").stdout
    services = json.loads(tool(*command, PROJECT="/films", RAY_AUTH_TOKEN="secret").stdout)
    for service in services["services"].values():
        assert service["environment"]["RAY_AUTH_MODE"] == "token"
        assert not {"ports", "network_mode"} & set(service)


def test_kubernetes_accepts_the_pods_and_the_cluster_is_closed():
    import ray

    cluster, *others = YAML(typ="safe").load_all(INFRA / "kuberay.yaml")
    spec = cluster["spec"]
    groups = [spec["headGroupSpec"], *spec["workerGroupSpecs"]]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}}
    for resource in [*others, *(pod | group["template"] for group in groups)]:
        kubernetes_validate.validate(resource, "1.36", strict=True)
    assert (spec["authOptions"], spec["rayVersion"]) == ({"mode": "token"}, ray.__version__)
    assert groups[0]["serviceType"] == "ClusterIP"
    assert "NetworkPolicy" in [resource["kind"] for resource in others]
