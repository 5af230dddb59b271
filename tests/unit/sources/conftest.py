import pytest

from tests.rig import rigs


@pytest.fixture
def make_rig(tmp_path):
    with rigs(tmp_path) as make:
        yield make


@pytest.fixture
def rig(make_rig):
    return make_rig()
