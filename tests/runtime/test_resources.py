import pytest
from hypothesis import given, strategies

from cxr_ray.config.cluster import Cluster
from cxr_ray.runtime.resources import Node, Plan, Shortfall, plan_workers, wants_gpus


def plan(nodes, folds=5, **settings):
    cluster = Cluster(**settings)
    return plan_workers(cluster, nodes, folds, wants_gpus(cluster, nodes))


@pytest.mark.parametrize(
    ("nodes", "settings", "expected"),
    [
        ([Node(1)], {}, Plan(1, 1, 1, 0)),
        ([Node(16)], {}, Plan(5, 1, 3, 0)),
        ([Node(16)], {"cpus": 2}, Plan(2, 1, 1, 0)),
        ([Node(8), Node(8)], {}, Plan(5, 1, 2, 0)),
        ([Node(4)] * 10, {"workers_per_fold": 2}, Plan(5, 2, 4, 0)),
        ([Node(16, 1)], {}, Plan(1, 1, 1, 1)),
        ([Node(16, 1)], {"device": "cpu"}, Plan(5, 1, 3, 0)),
        ([Node(16, 1)], {"folds_per_gpu": 5}, Plan(5, 1, 1, 0.2)),
        ([Node(16, 1)], {"folds_per_gpu": 3}, Plan(3, 1, 1, 0.3333)),
        ([Node(64), Node(8, 4), Node(8, 4)], {"workers_per_fold": 4}, Plan(2, 4, 1, 1)),
    ],
)
def test_five_folds_use_what_there_is(nodes, settings, expected):
    assert plan(nodes, **settings) == expected


counts = strategies.integers(1, 9)


@given(strategies.lists(counts.map(Node), min_size=1), counts, counts)
def test_every_plan_can_be_placed(nodes, folds, size):
    if sum(node.cpus for node in nodes) < size:
        with pytest.raises(Shortfall):
            plan(nodes, folds, workers_per_fold=size)
    else:
        found = plan(nodes, folds, workers_per_fold=size)
        assert 1 <= found.workers <= sum(node.cpus // found.cpus_each for node in nodes)
