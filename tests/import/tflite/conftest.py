import pytest

from .cases import Checker


@pytest.fixture(params=["ref", "cpu"])
def check(request):
    return Checker(request.param)
