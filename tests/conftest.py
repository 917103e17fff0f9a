import os

import pytest
import torch
from hypothesis import settings

from tests.support import tiny
from tests.support.hub import MockHub
from tests.support.project import BIN, Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ["PATH"] = (
    f"{BIN}{os.pathsep}{os.environ['PATH']}"  # where `make test` puts the programs that a machine lacks
)


def pytest_collection_modifyitems(items):
    for item in items:
        if "built" in item.fixturenames:
            item.add_marker("whole")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"No test may skip: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def own_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("INNERPRODUCT_MODEL", "INNERPRODUCT_CONFIG"))]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A saved tiny checkpoint. Tests copy it before they change it."""
    return tiny.save(tmp_path_factory.mktemp("llama"))


@pytest.fixture
def hub():
    hub = MockHub()
    yield hub
    hub.close()


@pytest.fixture(scope="session")
def built(tmp_path_factory, llama):
    """A finished run on one tiny model. Tests that change anything take `project`, which is a copy."""
    project = Project(tmp_path_factory.mktemp("built")).configure(models=[{"name": "tiny", "path": str(llama)}])
    project.run()
    return project


@pytest.fixture
def project(built, tmp_path):
    return built.copy_to(tmp_path / "project")


@pytest.fixture
def brief(project):
    return project.without_presentation()
