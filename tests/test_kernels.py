"""Compiled loops: their values, and their cache on a shared disk."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from glmsim.numerics.elementary import log_gamma
from glmsim.numerics.sorting import ascending
from helpers import ROOT

# Prints a kernel's result, and whether it came from the cache.
USE = """
import numpy as np
from glmsim.model.likelihood import _sum_in_double as kernel
kernel(np.ones((1, 7), "f4"), found := np.zeros(1))
print(found[0], sum(kernel.compiled.stats.cache_hits.values()))
"""


def started(home, **variables):
    environment = os.environ | {"GLMSIM_HOME": str(home)} | variables
    return subprocess.Popen([sys.executable, "-c", USE], env=environment, stdout=subprocess.PIPE)


def was_cached(process):
    value, hits = process.communicate()[0].split()
    assert value == b"7.0"
    return hits == b"1"


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 2e-6), ("f8", 2e-14)])
def test_log_gamma_is_scipys(dtype, tolerance):
    x = np.append(np.geomspace(1e-30, 1e30, 4000), np.linspace(0.01, 20, 4000)).astype(dtype)
    found = log_gamma(x.reshape(40, -1).T).T.ravel()
    assert found.dtype == dtype
    np.testing.assert_allclose(found, special.gammaln(x.astype("f8")), tolerance, 2 * tolerance)


@given(st.lists(st.floats(), max_size=8), st.integers(0, 3000), st.floats(0.2, 30), st.floats())
def test_draws_are_sorted_whatever_their_tails_ties_and_units(odd, count, freedom, centre):
    rng = np.random.default_rng(count)
    values = np.append(rng.standard_t(freedom, count).round(count % 7) + centre, odd)
    order = ascending(values)
    np.testing.assert_array_equal(np.sort(order), np.arange(len(values)))
    np.testing.assert_array_equal(values[order], np.sort(values))


def test_the_cache_serves_many_writers_unlike_nodes_and_survives_damage(tmp_path):
    together = [started(tmp_path), started(tmp_path), started(tmp_path, NUMBA_CPU_NAME="generic")]
    assert not all([was_cached(process) for process in together])  # noqa: C419 - waits for each
    assert len(list(tmp_path.glob("kernels/*"))) == 2
    assert was_cached(started(tmp_path))
    for path in tmp_path.glob("kernels/*/*.nbc"):
        path.write_bytes(path.read_bytes()[:500])
    assert not was_cached(started(tmp_path))


def test_setup_reaches_every_kernel():
    listing = "import glmsim.run.worker, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    sources = (ROOT / "cli").rglob("*.py")
    having = [p for p in sources if "numerics.kernels import kernel" in p.read_text()]
    assert len(having) > 5
    for path in having:
        assert ".".join(path.relative_to(ROOT / "cli").with_suffix("").parts) in loaded


def test_a_home_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "kernels").touch()
    assert not was_cached(started(tmp_path))
