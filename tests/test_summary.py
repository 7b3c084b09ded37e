from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

from glmsim.errors import InputError
from glmsim.summary.auc_model import fit_auc_model
from glmsim.summary.findings import Findings
from glmsim.summary.measures import default_grouping, summarize
from glmsim.summary.sample_size import sample_sizes
from glmsim.summary.selection import selection
from helpers import REFERENCE, close, reference
from synthetic import fill, made_up

RSIMSUM = {"bias": "bias", "empse": "empirical_se", "mse": "mse", "modelse": "model_se"}
RSIMSUM |= {"cover": "coverage", "becover": "be_coverage", "power": "tpr95"}


@pytest.mark.parametrize("intervals", ["wald", "supplied"])
def test_measures_match_rsimsum(tmp_path, intervals):
    given = pl.read_csv(REFERENCE / "simsum_input.csv").sort("method", "rep")
    fits = made_up(tmp_path, replicates=100, data={"effect": 0.3})
    limits = {"q025": given["ci_low"], "q975": given["ci_high"]} if intervals == "supplied" else {}
    table = summarize(
        fill(fits, given["estimate"].to_numpy(), given["se"].to_numpy(), **limits), ["fit_family"]
    )
    found = dict(zip(("adjusted", "unadjusted"), table.to_dicts(), strict=True))
    expected = [
        r
        for r in reference("simsum_expected.csv")
        if r["intervals"] == intervals and r["stat"] in RSIMSUM
    ]
    assert len(expected) == 14
    for row in expected:
        if (intervals, row["stat"]) != (
            "supplied",
            "power",
        ):  # rsimsum's power ignores the intervals
            ours, name = found[row["method"]], RSIMSUM[row["stat"]]
            assert (ours[name], ours[f"{name}_mcse"]) == close(
                (float(row["value"]), float(row["mcse"])), 1e-10
            ), row


@pytest.mark.parametrize("by", [["effect"], ["n", "effect", "fit_family"]], ids=["pooled", "cells"])
def test_monte_carlo_errors_are_the_spread_over_repeated_studies(tmp_path, by):
    """Models share most of a dataset's error, conditions differ in bias, and fits get lost."""
    fit = {"family": ["beta", "simplex", "normal"]}
    fits = made_up(tmp_path, replicates=150, data={"n": [20, 40]}, fit=fit)
    rng, count = np.random.default_rng(1), len(fits.rows)
    offset = 0.15 * (fits.column("n") == 20) + 0.03 * fits.column("model_id")
    tables = []
    for _ in range(200):
        shared = rng.normal(0, 0.14, 600)[fits.dataset]
        mean = fits.column("effect") + offset + shared + rng.normal(0, 0.07, count)
        sd = 0.15 * rng.lognormal(0, 0.2, 600)[fits.dataset]
        tables.append(summarize(fill(fits, mean, sd, rng.random(count) < 0.1), by))
    repeated = pl.concat(tables)
    ratios = {}
    for name in (
        column.removesuffix("_mcse") for column in repeated.columns if column.endswith("_mcse")
    ):
        if name == "redrawn_share":
            continue
        errors = repeated.group_by(by).agg(
            claimed=(pl.col(f"{name}_mcse") ** 2).mean(), real=pl.col(name).var()
        )
        ratios[name] = (errors["claimed"].sum() / errors["real"].sum()) ** 0.5
    assert len(ratios) == 35
    # A cell's outer quantiles rest on three or four fits, so their errors are rough.
    rough = {name for name in ratios if "_q" in name}
    assert {n: r for n, r in ratios.items() if n not in rough and not 0.86 < r < 1.16} == {}
    assert {n: r for n, r in ratios.items() if n in rough and not 0.75 < r < 1.4} == {}


def test_rates_auc_and_quantiles_by_hand(tmp_path):
    fits = made_up(tmp_path, replicates=4, data={"effect": [0, 2]}, fit={"family": "beta"})
    mean = np.array([0.1, 1.0, -1.5, -2.5, 0.9, 1.8, 2.0, 3.0])
    (row,) = summarize(fill(fits, mean, 1.0), []).to_dicts()
    fpr, tpr = ([row[f"{rate}{level}"] for level in (95, 90, 80, 50)] for rate in ("fpr", "tpr"))
    assert (fpr, tpr) == ([0.25, 0.25, 0.5, 0.75], [0.5, 0.75, 0.75, 1])
    assert row["auc"] == pytest.approx(0.25 * 0.25 + 0.25 * 0.75 + 0.25 * 0.875 + 0.25)
    errors = np.abs(mean - np.repeat([0, 2], 4))
    assert row["abs_bias_median"] == pytest.approx(np.median(errors))
    assert row["rmse_q975"] == pytest.approx(np.quantile(np.hypot(errors, 1), 0.975))
    assert summarize(fill(fits, mean, 1.0), ["effect"])["auc"].to_list() == [None, row["auc"]]


def test_nothing_meaningless_is_pooled(tmp_path):
    links = {"link": ["logit", "cloglog"]}
    fits = made_up(tmp_path, replicates=5, data=links, fit=links)
    fits = fill(fits, np.random.default_rng(0).normal(size=len(fits.rows)), 1.0)

    def defined(*by):
        table = summarize(fits, list(by))
        return [
            name
            for name in ("coverage", "mse", "rmse_median", "bias", "empirical_se")
            if table[name].count()
        ]

    assert defined("effect") == ["coverage"]
    assert defined("data_link") == ["coverage", "mse", "rmse_median"]
    assert len(defined("data_link", "effect")) == 5
    assert default_grouping(fits) == ["data_link", "effect", "fit_family", "fit_link"]
    cells = summarize(fits, default_grouping(fits))
    assert (cells["bias"].is_null() == (cells["data_link"] != cells["fit_link"])).all()


def test_cells_with_no_or_one_fit_and_the_exclusion_rules(tmp_path):
    fit = {"family": ["beta", "simplex", "kumaraswamy"]}
    fits = made_up(tmp_path, replicates=6, data={"effect": 0}, fit=fit)
    lost = np.array([1, 0, 0, 0, 0, 0] + [1, 1, 1, 1, 1, 0] + [1] * 6, dtype=bool)
    fits = fill(fits, np.linspace(-1, 1, 18), 0.3, lost)
    table = summarize(fits, ["fit_family"])
    assert table.select("fits_used", "fits_lost").rows() == [(5, 1), (1, 5), (0, 6)]
    assert table["bias"].is_null().to_list() == [False, False, True]
    assert (
        table["bias_mcse"].is_null().to_list()
        == table["empirical_se"].is_null().to_list()
        == [False, True, True]
    )
    assert summarize(replace(fits, rule="none"), ["fit_family"])["fits_used"].to_list() == [6, 6, 6]
    whole = replace(fits, rule="replicate")
    assert summarize(whole, ["fit_family"])["fits_used"].to_list() == [0, 0, 0]
    assert summarize(whole.where("fit_family", ["Beta", "simplex"]), ["fit_family"])[
        "fits_used"
    ].to_list() == [1, 1]
    with pytest.raises(InputError, match="did you mean 'fit_family'"):
        fits.factor("fit_famly")


def test_differences_are_paired_with_the_true_model(tmp_path):
    fits = made_up(
        tmp_path, replicates=20, data={"effect": 0}, fit={"formula": ["y ~ x", "y ~ x + z1 + z2"]}
    )
    noise = np.random.default_rng(0).normal(size=20)[fits.column("replicate")]
    table = summarize(fill(fits, noise + fits.column("model_id"), 1.0), ["fit_family", "formula"])
    assert table["bias_diff"].to_list() == pytest.approx([-1, 0, 1, 2])
    assert table["bias_diff_mcse"].to_list() == pytest.approx([0] * 4, abs=1e-12)


def test_selection_follows_the_best_usable_score(tmp_path):
    fits = made_up(tmp_path, replicates=4, data={"effect": 0}, metrics=["aic"])
    aic = np.array([1.0, 1, 9, 1] + [5] * 4)
    lost = np.array([0, 0, 0, 1] + [0] * 4, dtype=bool)
    table = selection(fill(fits, np.repeat([0.0, 9], 4), 1.0, lost, aic=aic, bic=-aic), [])
    assert table.select("criterion", "true_family", "fpr95").rows() == [
        ("aic", 0.5, 0.5),
        ("bic", 0.25, 0.75),
    ]


def test_verdicts(tmp_path):
    fit = {"family": ["beta", "simplex", "normal"]}

    def judged(replicates):
        fits = made_up(
            tmp_path,
            replicates=replicates,
            data={"effect": 0, "n": [20, 30, 40, 50, 60, 70]},
            fit=fit,
        )
        model, n = fits.column("model_id"), fits.column("n")
        spread = np.where((model == 1) | ((model == 2) & (n == 20)), 1.35, 1)
        z = special.ndtri((fits.column("replicate") + 0.5) / replicates)
        fits = fill(fits, z * spread, 1.0)
        return Findings.of(fits).models

    assert judged(400)["verdict"].to_list() == ["holds", "too high", "too high in places"]
    few = judged(5).row(0, named=True)
    assert (few["verdict"], few["replicates_needed"]) == ("too few replicates", 140)


@pytest.mark.parametrize("sizes", [[50, 100, 200], [20, 30], [40, 2000]])
def test_sample_size_matches_the_z_test(tmp_path, sizes):
    fits = made_up(
        tmp_path, replicates=4000, data={"effect": 0.25, "n": sizes}, fit={"family": "beta"}
    )
    sd = fits.column("n") ** -0.5
    fits = fill(fits, 0.25 + sd * special.ndtri((fits.column("replicate") + 0.5) / 4000), sd)
    (row,) = sample_sizes(fits).to_dicts()
    assert row["n_needed"] == pytest.approx(
        (stats.norm.ppf([0.975, 0.8]).sum() / 0.25) ** 2, rel=0.02
    )
    assert row["n_lower"] < row["n_needed"] < row["n_upper"]
    assert row["extrapolated"] == (sizes[-1] < 100)


def test_saturated_power_gives_only_an_upper_limit(tmp_path):
    fits = made_up(tmp_path, data={"effect": 9, "n": [30, 60]}, fit={"family": "beta"})
    table = sample_sizes(fill(fits, fits.column("effect"), 1.0))
    assert table.select("n_needed", "n_lower", "n_upper").rows() == [(30, None, 30)]


AUC_FACTORS = ["data_family", "data_link", "shape", "fit_family", "fit_link"]


def auc_study(folder, replicates):
    shapes = ["symmetric", "asymmetric", "bathtub"]
    data = {"family": ["beta", "simplex"], "link": ["logit", "cloglog"], "shape": shapes}
    fit = {"family": ["beta", "simplex", "normal"], "link": ["logit", "cloglog"]}
    return made_up(folder, replicates=replicates, data=data, fit=fit)


def test_the_auc_regression_recovers_its_effects(tmp_path):
    fits = auc_study(tmp_path, 1000)
    is_true_family = fits.column("data_family") == fits.column("fit_family")
    logit = 0.6 + 0.5 * is_true_family + 0.4 * (fits.column("fit_link") == "cloglog")
    # With no false positives, and a power p at every level, the AUC is (1 + p) / 2.
    power = np.where(fits.column("_is_null"), 0, 2 * special.expit(logit) - 1)
    rejects = np.random.default_rng(0).random(len(power)) < power
    model = fit_auc_model(fill(fits, 9.0 * rejects, 1.0), AUC_FACTORS)
    averaged, held = (
        model.effects(["fit_family"], data_family="beta", **more)["estimate"].to_list()
        for more in ({}, {"fit_link": "logit"})
    )
    assert averaged == pytest.approx(special.expit([1.3, 0.8, 0.8]), abs=0.005)
    assert held == pytest.approx(special.expit([1.1, 0.6, 0.6]), abs=0.005)


def test_the_auc_regression_knows_its_monte_carlo_error(tmp_path):
    """Models share their datasets, and one of them loses most of its fits."""
    fits, rng = auc_study(tmp_path, 100), np.random.default_rng(2)
    loses = np.where(fits.column("fit_family") == "normal", 0.85, 0)
    tables = []
    for _ in range(30):
        shared = rng.normal(0, 0.25, fits.study.design.datasets)[fits.dataset]
        mean = fits.column("effect") + shared + rng.normal(0, 0.04, len(shared))
        model = fit_auc_model(fill(fits, mean, 0.25, rng.random(len(mean)) < loses), AUC_FACTORS)
        tables.append(model.effects(["data_family", "fit_family"]))
    estimate = pl.col("estimate")
    truth = estimate.mean().over("data_family", "fit_family")
    repeated = pl.concat(tables).with_columns(error=estimate - truth, truth=truth)
    for _, part in repeated.group_by(pl.col("fit_family") == "normal"):
        assert 0.75 < ((part["mcse"] ** 2).mean() / part["error"].var()) ** 0.5 < 1.35
        assert part["truth"].is_between(part["lower"], part["upper"]).mean() > 0.9


def test_an_effect_has_no_auc_against_other_conditions_false_positives(tmp_path):
    data = {"family": "gamma", "link": "log", "shape": ["ramp", "thin_tail"]}
    fits = made_up(tmp_path, data=data, fit={"family": "gamma", "link": "log"})
    fits = fill(fits, np.linspace(0, 3, len(fits.rows)), 1.0)
    assert summarize(fits, ["effect"])["auc"].count() == 0
    assert summarize(fits, ["effect", "shape"])["auc"].count() == 2
