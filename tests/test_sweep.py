import polars as pl
from scipy import stats

import sweep


def test_a_sample_of_random_designs(executable):
    table = pl.DataFrame([sweep.try_design((number, 30)) for number in range(3, 200, 14)])
    uncovered, apart = sweep.faults(table)
    assert (uncovered.to_dicts(), apart.to_dicts()) == ([], [])
    large = table.filter(pl.col("n") >= sweep.LARGE_N)
    assert len(large) >= 4
    assert stats.binomtest(large["covered"].sum(), large["kept"].sum(), 0.95).pvalue > 0.01
