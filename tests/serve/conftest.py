"""Servers for the tests in this folder."""

import pytest

from support import Cluster, Shoal, serving


@pytest.fixture(scope="session", params=[Cluster(), Cluster(3, split=True)], ids=str)
def server(request, tmp_path_factory, kernel_cache):
    """A server that tests share, on one worker and on three. Its folder is its data root."""
    folder = tmp_path_factory.mktemp("server")
    with serving(Shoal(folder, kernel_cache), "--data-root", folder, on=request.param) as running:
        yield running
