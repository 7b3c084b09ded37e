# A response of either sign. How much power does linear regression lose to outliers, and how much
# does a Student t lose where there are none?
name: unbounded
seed: 1
replicates: 600

graph:
  treatment: x
  variables:
    x: {distribution: bernoulli, p: 0.5}
    z: {sd: 1}
    y: {parents: {z: 0.5}}

shapes:                      # a smaller nu gives heavier tails
  light_tails: {location: 0, phi: 1, nu: 10}
  heavy_tails: {location: 0, phi: 1, nu: 2.5}

data:
  family: [normal, student]
  link: identity
  shape: [light_tails, heavy_tails]
  effect: [zero, 0.6]
  n: [40, 120]

fit:
  family: [normal, student]
  link: identity
  formula: y ~ x + z

exclude:
  - {data_family: normal, shape: heavy_tails}  # the normal has no nu, so its shapes are the same

sampler:
  engine: fast
