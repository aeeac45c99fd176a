"""Fixtures for every Python test. See support/__init__.py."""

import os

import pytest

from support import CLUSTERS, Shoal

# Before anything imports TensorFlow.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Its oneDNN kernels run on only some processors, and give wrong shapes for some empty inputs.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    """Stands for ~/.cache, so that tests neither use nor change the user's kernels."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def shoal(tmp_path, kernel_cache):
    return Shoal(tmp_path, kernel_cache)


@pytest.fixture(params=CLUSTERS, ids=str)
def cluster(request):
    """Runs a test on one worker, and on three through the window and over TCP."""
    return request.param


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that take minutes")
    parser.addoption("--seed", type=int, default=0, help="which cases to run without --long")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("long") and not config.getoption("--long"):
            item.add_marker(pytest.mark.skip(reason="needs --long"))
