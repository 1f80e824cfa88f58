import pytest


@pytest.fixture
def new_cache(tmp_path_factory, monkeypatch):
    """Switches to an empty cache, and returns the means to list it. A rewritten entry differs."""

    def switch():
        folder = tmp_path_factory.mktemp("cache")
        monkeypatch.setenv("GRAPHKILN_CACHE_DIR", str(folder))
        return lambda: {path: path.stat().st_ino for path in folder.glob("*/*")}

    return switch


@pytest.fixture
def entries(new_cache):
    return new_cache()
