"""Formulas mean what they mean in R, or are refused."""

import numpy as np
import pytest

import glmsim as api
from glmsim.errors import InputError
from glmsim.formula.frame import Frame
from glmsim.formula.parse import parse_formula
from glmsim.tables.responses import load_for
from helpers import ROOT

TERMS = ROOT / "tests/cases/terms.csv"
TABLE = load_for([parse_formula("y ~ x + z + a + b + e + k + flag")], TERMS).table
y, x, z, a, b, e, k, flag = (TABLE[name] for name in ["y", "x", "z", "a", "b", "e", "k", "flag"])
one, is_true = np.ones_like(x), flag == "TRUE"
q, u, v = a == "q", b == "u", b == "v"
w = ~(u | v)
OTHERS = [a == level for level in sorted(set(a))[1:]]


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("x + z", [one, x, z]),
        ("x - 1", [x]),
        ("0 + x", [x]),
        ("x * z", [one, x, z, x * z]),
        ("x * z - x:z", [one, x, z]),
        ("(x + z + e)^2", [one, x, z, e, x * z, x * e, z * e]),
        ("(x + z):e", [one, x * e, z * e]),
        ("b / x", [one, v, w, u * x, v * x, w * x]),
        ("a", [one, *OTHERS]),
        ("b - 1", [u, v, w]),
        ("b * x", [one, v, w, x, v * x, w * x]),
        ("b:x", [one, u * x, v * x, w * x]),
        ("C(b, Treatment('v'))", [one, u, w]),
        ("factor(k)", [one, *(k == level for level in np.unique(k)[1:])]),
        ("flag", [one, is_true]),
        ("I((x > 2) + (z > 0))", [one, 1 * (x > 2) + 1 * (z > 0)]),
        ("I((x > 2) - (z > 0))", [one, 1 * (x > 2) - 1 * (z > 0)]),
        ("I(-(x > 2))", [one, -1 * (x > 2)]),
        ("z * I(x > 2)", [one, z, x > 2, z * (x > 2)]),
        ("I(flag == TRUE)", [one, is_true]),
        ("I(flag * x)", [one, is_true * x]),
        ("I(a == 'q')", [one, q]),
        ("I(x / 10^3)", [one, x / 1000]),
        ("I(k^-1)", [one, 1 / k]),
        ("I(-x^2)", [one, -(x**2)]),
        ("I(2^e)", [one, 2**e]),
        ("x + I(x^2)", [one, x, x**2]),
        ("log(k) + sqrt(abs(z))", [one, np.log(k), np.abs(z) ** 0.5]),
        ("scale(x)", [one, (x - x.mean()) / x.std(ddof=1)]),
        ("center(x)", [one, x - x.mean()]),
        ("poly(x, 2, raw=TRUE)", [one, x, x**2]),
        ("x + offset(log(k))", [one, x]),
    ],
)
def test_the_design_matrix_is_the_one_built_by_hand(right, columns):
    frame = Frame(parse_formula(f"y ~ {right}", sort=False), TABLE)
    np.testing.assert_allclose(frame.mu.x, np.column_stack(columns), atol=1e-12)
    np.testing.assert_allclose(
        frame.rows_of({n: c[:5] for n, c in TABLE.items()}).x["mu"], frame.mu.x[:5]
    )


def test_the_left_side_offsets_trials_and_other_parameters():
    text = "I((e + 1) / k) | trials(2 * k) ~ x + offset(log(k)) + offset(z)"
    text += "; phi ~ b + offset(x); zi ~ 1"
    formula = parse_formula(text)
    rows = Frame(formula, TABLE).rows
    np.testing.assert_allclose([rows.y, rows.trials], [(e + 1) / k, 2 * k])
    np.testing.assert_allclose([rows.offsets["mu"], rows.offsets["phi"]], [np.log(k) + z, x])
    np.testing.assert_allclose(rows.x["phi"], np.column_stack([one, v, w]))
    assert list(rows.x) == ["mu", "phi"]
    assert parse_formula(formula.text) == formula
    assert parse_formula("y~z+x;zi~x ; PHI~z").text == "y ~ x + z; phi ~ z; zi ~ x"


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("y ~ x + x^2", r"I\(x\^2\)"),
        ("y ~ x * x", r"I\(x\^2\)"),
        ("y ~ x + Intercept", r"I\(Intercept\)"),
        ("y ~ z:I(x > 2)", "two columns"),
        ("y ~ I(1 < x < 2)", "only arithmetic"),
        ("y ~ x %in% a", "not supported"),
        ("y ~ x + x:offset(z)", "stand alone"),
        ("y ~ trials(k)", "stand alone"),
        ("y | weights(k) ~ x", "unknown function 'weights'"),
        ("cbind(e, k) ~ x", r"k \| trials\(m\)"),
        ("scale(y) ~ x", "the left side may use only"),
        ("y ~ x; sigma ~ x", "is called phi"),
        ("y ~ x; phi ~ x; phi ~ z", "two formulas"),
        ("y ~ x; phi ~ y", "also a predictor"),
        ("__import__('os') ~ x", "unknown function"),
        ("y.__class__ + (1).real ~ x", "cannot be read|only arithmetic"),
        ("y | trials([k for k in x]) ~ x", "stand alone|only arithmetic|cannot be read"),
    ],
)
def test_what_r_would_read_otherwise_is_refused(formula, reason):
    with pytest.raises(InputError, match=reason):
        parse_formula(formula)


@pytest.mark.parametrize(
    ("right", "expected"),
    [("I((x>2) + (z>0))", {1: 3.311}), ("x + I(Intercept)", {0: -0.692, 2: -0.053})],
)
def test_coefficients_are_rs(right, expected):
    fit = api.fit(
        TERMS, f"y ~ {right}", "normal:identity", prior="flat", engine="fast"
    ).coefficients
    for index, value in expected.items():
        assert fit["mean"][index] == pytest.approx(value, abs=0.07 * fit["sd"][index])
