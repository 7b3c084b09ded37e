"""A study with a generator, a Stan program and an estimator of the user's own."""

FILES = {
    "make.py": """import numpy as np

def trial(rng, n, effect, spread):
    x = np.arange(n) < 0.367 * n
    return {"x": x, "y": effect * x + rng.normal(size=n) * np.where(x, spread, 1.11)}
""",
    "tests.py": """from scipy import stats

def welch(rng, table):
    treated, control = (table.filter(x=arm)["y"] for arm in (1, 0))
    test = stats.ttest_ind(treated, control, equal_var=False)
    estimate = treated.mean() - control.mean()
    return {"estimate": estimate, "se": estimate / test.statistic, "df": test.df}
""",
    # With a weight of 1 it is linear regression, and with any other it is wrong.
    "linear.stan": """data {
  int N, K;
  matrix[N, K] X;
  vector[N] y;
  real weight;
}
parameters {
  vector[K] b;
  real<lower=0> sigma;
}
model {
  b ~ normal(0, 2);
  sigma ~ lognormal(0, 0.5);
  target += weight * normal_id_glm_lpdf(y | X, 0, b, sigma);
}
""",
    "study.yaml": """replicates: 3
generator: {python: make.py:trial}
data: {n: 60, effect: [0, 0.5], spread: 1.84}
fit: {family: normal, link: identity, formula: y ~ x}
methods:
  linear: {stan: linear.stan, effect: "b[2]", formula: y ~ x, data: {weight: 1}}
  welch: {python: tests.py:welch}
sampler: {engine: fast}
""",
}


def write_files(folder, *edits):
    """With (file, old, new) edits. Returns the config."""
    texts = dict(FILES)
    for name, old, new in edits:
        assert old in texts[name]
        texts[name] = texts[name].replace(old, new)
    for name, text in texts.items():
        (folder / name).write_text(text)
    return folder / "study.yaml"
