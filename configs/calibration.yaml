# Simulation-based calibration. Each dataset's true values are drawn from a prior. A fit with the
# same model and prior must then rank each of them uniformly among its draws.
name: calibration
seed: 1
replicates: 1000

graph:
  variables:
    x: {distribution: allocation}
    z: {sd: 1}
    y: {parents: {z: 0}}     # the prior takes the place of this coefficient

priors:
  mine:                      # it must cover every parameter of the truth
    intercept: normal(1, 0.5)
    coefficients: normal(0, 0.5)
    phi: gamma(8, 2)

data: {family: gamma, link: log, n: 30, from_prior: mine}

fit:
  family: gamma
  link: log
  formula: y ~ x + z
  prior: mine

sampler:
  engine: fast
