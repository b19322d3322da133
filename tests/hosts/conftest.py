import sys

import pytest

from tests.fake_provider import FakeProvider
from tests.hosts.howto import ROOT
from tests.hosts.project import Project


@pytest.fixture
def provider():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture
def project(tmp_path):
    """Uses the checkout, so nothing is installed."""
    return Project(tmp_path, sys.executable, PYTHONPATH=str(ROOT))
