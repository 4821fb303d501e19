import pytest
from simulated_gpu import any_gpu


@pytest.fixture
def cuda():
    with any_gpu():
        yield
