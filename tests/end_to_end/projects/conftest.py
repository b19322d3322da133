import sys

import pytest

from tests.end_to_end.projects.project import Project
from tests.fake_provider import FakeProvider
from tests.support.howto import ROOT


@pytest.fixture
def provider():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture
def project(tmp_path):
    """Uses the checkout, so nothing is installed."""
    return Project(tmp_path, sys.executable, PYTHONPATH=str(ROOT))
