import pytest

from tests.cli.conftest import Program

from .cases import Checker


@pytest.fixture(params=["ref", "cpu"])
def check(request):
    return Checker(request.param)


@pytest.fixture(params=["sse4", "avx2", "avx512"])
def max_isa(request, monkeypatch):
    """Each width of vectors, with guard pages."""
    monkeypatch.setenv("GRAPHKILN_GUARD_PAGES", "1")
    return request.param


@pytest.fixture
def profile(tmp_path, monkeypatch):
    """What `graphkiln perf` prints for a model, which names its kernels."""
    monkeypatch.chdir(tmp_path)
    return lambda model: Program().printed("perf", model.SerializeToString(), "-n", "1")
