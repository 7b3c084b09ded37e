import numpy as np
import pytest

from glmsim.cluster.profile import load_profile
from glmsim.errors import InputError
from glmsim.formula.parse import parse_formula
from glmsim.formula.predictors import Predictors
from glmsim.plan.expand import expand
from helpers import ROOT, glmsim, write_config

CLEAN = """\
name: example
seed: 42
replicates: 200
data:
  family: [gamma, frechet, beta_prime]
  link: log
  shape: heavy_tail
  effect: [zero, 1.0e-6]
fit:
  family: [gamma, normal]
  link: [log, identity]
  formula: [y ~ x + z1]
"""


def design_of(folder, text):
    path = folder / "study.yaml"
    path.write_bytes(text.encode())
    return expand(path).design


@pytest.mark.parametrize(("name", "fits"), [("paper_unit", 691_200), ("paper_positive", 648_000)])
def test_the_papers_designs_plan_to_its_counts(tmp_path, name, fits):
    assert f"{fits:,}" in glmsim("plan", ROOT / f"configs/{name}.yaml", "-o", tmp_path).stdout
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 100_000


def test_defaults_are_the_papers_constants():
    conditions = expand(ROOT / "configs/paper_positive.yaml").design.conditions
    labels = ("transformed_normal", "softplus", "heavy_tail", "positive")
    (found,) = (c for c in conditions if (c.family, c.link, c.shape, c.effect_label) == labels)
    assert found.values == {
        **{"location": 10, "phi": 4, "effect": 1.4, "z1_x": 1.2, "z1_y": 1.2},
        **{"z2_y": 0.5, "z3_x": 0.8, "x_z4": 0.5, "y_z4": 0.5},
    }


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        *[("gamma", "Gamma"), ("frechet", "Fréchet"), ("beta_prime", "beta-prime")],
        *[("normal", "gaussian"), ("heavy_tail", "heavy tail"), ("y ~ x + z1", "y~x+z1")],
        *[("x + z1", "z1 + x"), ("1.0e-6", "1e-6"), ("zero", "0"), ("\n", "\r\n")],
        *[("name", "\ufeffname"), ("replicates", "Replicates"), ("link: log", "link: [LOG]")],
    ],
)
def test_spelling_changes_nothing(tmp_path, clean, typed):
    assert design_of(tmp_path, CLEAN.replace(clean, typed)) == design_of(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed", "line", "message"),
    [
        ("replicates", "replicats", 3, "did you mean 'replicates'"),
        ("[gamma, frechet", "[gama, frechet", 5, "'gama'; did you mean 'gamma'"),
        ("replicates: 200", "seed: 1", 3, "'seed' is given twice"),
        ("seed: 42", "seed: -1", 2, "'-1' should be greater than or equal to 0"),
        ("200", "1.000", 3, "decimal or thousands"),
        ("heavy_tail", "heavy_tale", 7, "did you mean 'heavy_tail'"),
        ("heavy_tail", "bathtub", 7, "has no phi"),
        ("  shape", "  z1_yy: 1\n  shape", 7, "did you mean 'z1_y'"),
        ("  shape", "  phi: 0.5\n  shape", 7, r"0.5 is outside \(1, inf\)"),
        ("  shape", "  phi: normal(5, 1)\n  shape", 7, "is outside"),
        ("1.0e-6", ".nan", 8, "not a number"),
        ("1.0e-6", "0.0", 8, "listed twice"),
        ("x + z1]", "x + z9]", 12, "unknown variable 'z9'"),
        ("x + z1]", "z1]", 12, "must hold the treatment"),
        ("x + z1]", "x + I(2 * x)]", 12, "collinear"),
        ("x + z1]", "x + log(z1)]", 12, "not finite"),
        ("x + z1]", "x + poly(z1, 2)]", 12, "needs quotes"),
        ("x + z1]", "x + __import__('os')]", 12, "unknown function '__import__'"),
        ("  link: log", "\tlink: log", 6, "not valid YAML"),
        ("example", "!!python/object/apply:os.getpid []", 1, "tags"),
        ("name: example", "exclude: [{fit_family: weibull}]", 1, "matches nothing"),
        ("name: example", "exclude: [{shape: heavy_tail, fit_family: }]", 1, "has no value"),
        ("name: example", "shapes: {heavy_tale: {phi: 3}}", 1, "did you mean 'heavy_tail'"),
        ("[zero, 1.0e-6]", "null", 8, "has no value"),
        ("name: example", "overrides: [{set: {ph: 2}}]", 1, "did you mean 'phi'"),
        ("name: example", "priors: {p: {xx: 'normal(0, 1)'}}", 1, "did you mean 'x'"),
        ("name: example", "graph: {variables: {x: {parents: {y: 1}}}}", 1, "cycle"),
        ("name: example", "graph: {variables: {x: {parents: {ag: 1}}, age: {}}}", 1, "mean 'age'"),
    ],
)
def test_errors_give_the_file_line_and_cause(tmp_path, clean, typed, line, message):
    with pytest.raises(InputError, match=f"study.yaml, line {line}: .*{message}"):
        design_of(tmp_path, CLEAN.replace(clean, typed, 1))


def test_oversized_configs_are_refused(tmp_path):
    laughs = "a0: &a0 [x, x]\n" + "".join(
        f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12)
    )
    for text in (laughs, "a: " + "[" * 100 + "]" * 100, "#" * 600_000):
        with pytest.raises(InputError, match=r"more than|larger than"):
            design_of(tmp_path, text)


def test_bad_input_exits_with_2_and_writes_nothing(tmp_path):
    config = write_config(tmp_path, seed=-1)
    assert "seed" in glmsim("plan", config, "-o", tmp_path / "study", status=2).stderr
    assert not (tmp_path / "study").exists()


def test_own_shapes_overrides_and_exclusions(tmp_path):
    config = write_config(
        tmp_path,
        shapes={"no": {"location": 0.2, "phi": {"beta": 3, "simplex": 2}}},
        data={"family": ["beta", "simplex"], "shape": ["no", "symmetric"], "effect": 0.1},
        overrides=[{"where": {"family": "beta", "shape": "no"}, "set": {"phi": 9, "z1_y": 0}}],
        exclude=[
            {"data_family": "simplex", "shape": "symmetric"},
            {"shape": "no", "fit_family": "normal"},
        ],
    )
    design = expand(config).design
    found = {(c.family, c.shape): (c.values["phi"], c.values["z1_y"]) for c in design.conditions}
    assert found == {
        ("beta", "no"): (9, 0),
        ("beta", "symmetric"): (10, 0.65),
        ("simplex", "no"): (2, 0.65),
    }
    assert design.fits == 3 * 4


def test_pairs_that_do_not_exist_are_left_out_and_named(tmp_path):
    fit = {"family": ["beta", "gamma", "normal"], "link": ["logit", "log", "identity"]}
    data = {"family": ["beta", "gamma"], "link": ["logit", "log"], "shape": ["symmetric", "ramp"]}
    expanded = expand(write_config(tmp_path, data=data, fit=fit))
    assert "beta:identity" in "".join(expanded.notes)
    assert "beta:logit for data in (0, inf)" in "".join(expanded.notes)
    assert expanded.design.fits == 3 * 2 * (5 + 4)


@pytest.mark.parametrize(
    "term",
    [
        *(
            "__import__('os')",
            "I(x.__class__())",
            "{open('f')}",
            "I([x][0])",
            "I(lambda: 1)",
            "log(x, x)",
        ),
        *(
            "poly(x, 99999)",
            "I('a' * 999999999 + x)",
            "(x + z)**50",
            "x | z",
            ".",
        ),
        *("""C(x, Treatment('")+exit()+("'))""", "I(x if x else z)", "I(f'{x}')", "np.load('f')"),
    ],
)
def test_a_formula_runs_no_code(term):
    with pytest.raises(InputError):
        parse_formula(f"y ~ x + {term}")


def test_a_tower_of_powers_is_refused_unevaluated(tmp_path):
    with pytest.raises(InputError, match="not finite"):
        expand(write_config(tmp_path, fit={"formula": "y ~ x + I(9**9**9 + z1)"}))


def test_formulas_take_transformations_interactions_and_odd_names():
    a, b = np.arange(1.0, 7), np.array([2.0, 0, 1, 5, 3, 1])
    table = {"yield": a, "a.b": a, "my col": b, "in": np.array(list("uvuvuv"), dtype=object)}
    formula = parse_formula("yield ~ log(a.b) + I(`my col`^2) + in * a.b", sort=False)
    predictors = Predictors(formula, table)
    is_v = table["in"] == "v"
    expected = {"Intercept": a**0, "log(a.b)": np.log(a), "I(my col ** 2)": b**2, "in[T.v]": is_v}
    expected |= {"a.b": a, "in[T.v]:a.b": a * is_v}
    assert predictors.names == list(expected)
    np.testing.assert_allclose(predictors.x.T, list(expected.values()))
    assert parse_formula(formula.text, sort=False).text == formula.text


def test_plain_products_match_formulaic():
    table = dict(zip("yxz", np.random.default_rng(0).normal(size=(3, 9)), strict=True))
    plain, general = (
        Predictors(parse_formula(f, sort=False), table) for f in ("y ~ x * z", "y ~ I(x) * z")
    )
    np.testing.assert_array_equal(plain.x, general.x)


@pytest.mark.parametrize(
    ("text", "field", "expected"),
    [
        *[
            ("time: 12:00:00", "time", 720),
            ("time: 04:00:00", "time", 240),
            ("time: 90", "time", 90),
        ],
        *[("time: 1:30", "time", 2), ("time: 2-12", "time", 3600), ("time: 1-0:30", "time", 1470)],
        *[("mem: 4G", "mem", 4096), ("mem: 500", "mem", 500), ("mem: 1.5 gb", "mem", 1536)],
        *[("partition: no", "partition", "no"), ("account: 0123", "account", "0123")],
        (
            "sbatch: {exclusive: true, hold: false, mail_type: END}",
            "sbatch",
            {"exclusive": True, "mail-type": "END"},
        ),
    ],
)
def test_profiles_take_slurms_spellings(tmp_path, text, field, expected):
    (tmp_path / "site.yaml").write_text(text)
    assert getattr(load_profile(tmp_path / "site.yaml"), field) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("time: 4h", "mem: lots", 'partition: "a\\nb"', "partiton: a"),
        *(
            'sbatch: {"a\\ntouch x": 1}',
            'sbatch: {comment: "a\\nb"}',
            "sbatch: {out: x}",
            "sbatch: {wrap: id}",
        ),
    ],
)
def test_bad_profiles_are_refused(tmp_path, text):
    (tmp_path / "site.yaml").write_text(text)
    with pytest.raises(InputError, match=r"site.yaml, line 1"):
        load_profile(tmp_path / "site.yaml")


@pytest.mark.parametrize("path", sorted(ROOT.glob("slurm/*.yaml")), ids=lambda path: path.stem)
def test_shipped_profiles_load(path):
    assert load_profile(path).time
