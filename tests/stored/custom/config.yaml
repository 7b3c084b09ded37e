name: custom
seed: 11
replicates: 6
graph:
  treatment: treated
  variables:
    severity: {mean: 0.5, sd: 1}
    age: {distribution: uniform, lower: -1, upper: 1}
    treated: {distribution: bernoulli, p: 0.4, parents: {severity: 0.8}}
    y: {parents: {severity: 0.3, age: "normal(0.2, 0.1)"}}
data:
  family: gamma
  link: log
  location: 100
  phi: uniform(2, 6)
  effect: [zero, "loguniform(0.2, 0.5)"]
  n: 50
  severity_y: [0, 0.3]
fit:
  family: [gamma, transformed_normal]
  link: log
  formula: y ~ treated + severity + s(age, k=5)
  prior: [weak, sceptical]
priors:
  sceptical: {treated: "normal(0, 0.2)", phi: "gamma(2, 0.5)"}
metrics: [aic, loo, crps]
sampler: {engine: fast, draws: 1500}
