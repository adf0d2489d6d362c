import pytest

from tests.codegen.engines import ENGINES, INITDB


@pytest.fixture(scope="session", params=ENGINES)
def engine(request, need):
    if request.param == "postgresql":
        need(INITDB)
    with ENGINES[request.param]() as connected:
        yield connected
