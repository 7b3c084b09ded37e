# Ratings from 1 to 5. What is lost by treating them as numbers, or by the wrong link?
name: ordinal
seed: 1
replicates: 200

graph:
  treatment: x
  variables:
    x: {distribution: bernoulli, p: 0.5}
    z: {sd: 1}
    y: {parents: {z: 0.4}}

shapes:                      # on the link's scale; a positive effect moves ratings up
  centred: {thresholds: [-1.6, -0.5, 0.5, 1.6], positive: 0.5}
  ceiling: {thresholds: [-2.2, -1.5, -0.9, -0.2], positive: 0.5}
  polarised: {thresholds: [-0.5, -0.15, 0.15, 0.5], positive: 0.5}

data:
  family: cumulative
  link: [logit, probit]
  shape: [centred, ceiling, polarised]
  effect: [zero, positive]
  n: 150

fit:
  family: [cumulative, normal]
  link: [logit, probit, cloglog, identity]
  formula: y ~ x + z

exclude:
  - {fit_family: normal, fit_link: [logit, probit, cloglog]}

sampler:
  engine: fast
