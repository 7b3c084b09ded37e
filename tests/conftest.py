import os

from glmsim.threads import ONE_THREAD

os.environ.update(ONE_THREAD)

import pytest
from hypothesis import settings

from glmsim.engines import program

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def executable():
    return program.ensure().executable
