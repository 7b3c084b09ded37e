replicates: 2
data: {family: gamma, link: log, shape: ramp, effect: positive, n: 60}
fit:
  family: gamma
  link: log
  formula: ["y ~ x + s(z1)", "y ~ x * z1 + poly(z2, 2)", "y ~ x + bs(z1, df=4)", "y ~ x + I((z1 > 0) + (z2 > 0))"]
  prior: [weak, own]
priors:
  own: {base: flat, x: "normal(0, 0.2)", phi: "gamma(2, 1)"}
metrics: [aic, log_score]
