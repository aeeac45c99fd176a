import pytest

from support import Cluster


@pytest.fixture(params=[Cluster(), Cluster(2), Cluster(3, split=True)], ids=str)
def workers(request):
    return request.param
