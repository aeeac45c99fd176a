"""Servers for the tests in this folder."""

import contextlib

import pytest

from support import Cluster, Shoal, serving
from support.namespaces import IsolatedCluster


@pytest.fixture(scope="session", params=[Cluster(), Cluster(3, split=True)], ids=str)
def server(request, tmp_path_factory, kernel_cache):
    """A server that tests share, on one worker and on three. Its folder is its data root."""
    folder = tmp_path_factory.mktemp("server")
    with serving(Shoal(folder, kernel_cache), "--data-root", folder, on=request.param) as running:
        yield running


@pytest.fixture
def graph():
    """A fresh default graph."""
    import tensorflow as tf

    with tf.Graph().as_default() as fresh:
        yield fresh


@pytest.fixture
def session(server, graph):
    """A session on `graph`, whose variables are its own."""
    import tensorflow as tf

    config = tf.compat.v1.ConfigProto(isolate_session_state=True)
    with tf.compat.v1.Session(server.target, graph, config) as opened:
        yield opened


@pytest.fixture(scope="session")
def clients():
    """Starts TensorFlow programs. See remote.py."""
    from serve.remote import Clients

    with contextlib.closing(Clients()) as started:
        yield started


@pytest.fixture(scope="session", params=[IsolatedCluster(), IsolatedCluster(3, True)], ids=str)
def eager_server(request, tmp_path_factory, kernel_cache):
    """As `server`, but only `clients` can reach it."""
    folder = tmp_path_factory.mktemp("server")
    with serving(Shoal(folder, kernel_cache), "--data-root", folder, on=request.param) as running:
        yield running
