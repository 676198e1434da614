import shutil

import pytest
from hosts import Hosts, why_not
from projects import Project


@pytest.fixture(scope="session")
def hosts():
    if reason := why_not() or (not shutil.which("weed") and "needs SeaweedFS's `weed` on the PATH"):
        pytest.skip(reason)
    hosts = Hosts()
    try:
        hosts.start_head()
        hosts.start_s3()
        yield hosts
    finally:
        hosts.close()


@pytest.fixture(scope="session")
def reference(hosts, tmp_path_factory):
    """The whole pipeline, on one machine."""
    project = Project.create(hosts, tmp_path_factory.mktemp("reference"))
    project.start("dvc", "repro", local=True).finish()
    return project


@pytest.fixture
def project(reference, tmp_path):
    """A copy of the finished reference."""
    shutil.copytree(reference.folder, tmp_path / "project", symlinks=True)
    return Project(reference.hosts, tmp_path / "project")


@pytest.fixture
def add_node(hosts, tmp_path):
    """Nodes last for one test."""
    yield lambda blind=False, **more: hosts.add_node([tmp_path] if blind else [], **more)
    for node in list(hosts.nodes):
        hosts.remove_node(node)
    hosts.settle()
