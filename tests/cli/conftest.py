from functools import partial

import pytest

from tests.support.cli import sembus


@pytest.fixture
def run(stack, bus):
    return partial(sembus, url=stack.url, agent=bus.agent)
