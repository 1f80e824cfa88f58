import os

import pytest

# TensorFlow's own kernels are the oracle. It takes oneDNN's on some processors only, and those
# return uninitialised memory for a window that is larger than its input.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"


@pytest.fixture(autouse=True, scope="session")
def own_cache_folder(tmp_path_factory):
    """Keeps the user's kernels and tuning out of the tests, and theirs out of the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAPHKILN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("GRAPHKILN_CACHE_MIB", raising=False)
        patch.setenv("GRAPHKILN_SELF_TEST_SECONDS", "0")  # driver/test_devices.py runs it.
        if "POCL_CACHE_DIR" not in os.environ:
            patch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.mktemp("pocl")))
        patch.setenv("POCL_WORK_GROUP_SPECIALIZATION", "0")  # Or PoCL compiles each kernel twice.
        yield
