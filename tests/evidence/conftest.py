import json

import pytest


@pytest.fixture
def evaluate(kora):
    """Run `kora evaluate --json`, which must succeed, and give its record with its notices."""

    def run(*arguments):
        status, out, err = kora("evaluate", *arguments, "--json")
        assert status == 0, err
        return json.loads(out) | {"stderr": err}

    return run
