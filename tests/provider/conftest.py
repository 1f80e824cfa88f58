import pytest

import graphkiln
from graphkiln import provider


@pytest.fixture(autouse=True)
def library():
    try:
        return provider.library_path()
    except graphkiln.Error as error:
        pytest.skip(str(error))
