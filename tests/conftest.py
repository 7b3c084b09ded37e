import os

from glmsim.threads import KEEP_MEMORY, ONE_THREAD

os.environ.update(ONE_THREAD | KEEP_MEMORY)  # the second for the processes that run the tests

import pytest
from hypothesis import settings

from glmsim.cluster import progress
from glmsim.engines.stan import program, source

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def executable():
    return program.holding(source.every_variant()).executable


@pytest.fixture(autouse=True)
def impatience(monkeypatch):
    """The tests' Slurm is their own, so they may ask it often."""
    monkeypatch.setattr(progress, "POLL_SECONDS", 1.0)
