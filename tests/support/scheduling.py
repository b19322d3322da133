"""Which tests run where, and in which order."""

import gc
import os

import pytest


def is_end_to_end(item):
    return item.nodeid.startswith("tests/end_to_end/")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not is_end_to_end(item):
            item.add_marker("in_process")
        fixtures = set(item.fixturenames)
        uses_database = fixtures & {"db", "transactional_db"} or item.get_closest_marker(
            "django_db"
        )
        if uses_database and "chromium" not in fixtures:
            item.add_marker("database")
    yield
    # The long ones first, so that no worker is left with one at the end.
    items.sort(key=lambda item: not is_end_to_end(item))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than there are cores, since end-to-end tests spend much of their time waiting."""
    return min((os.cpu_count() or 1) + 2, 12)


def pytest_collection_finish():
    """Spares the garbage collector from walking through all imported code again and again."""
    gc.freeze()
    gc.set_threshold(50_000)
