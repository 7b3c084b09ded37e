# Counts, such as seizures or visits. Poisson regression assumes that the variance equals the mean.
# What does that cost when the counts are overdispersed, or have extra zeros?
name: counts
seed: 1
replicates: 600

graph:
  treatment: x
  variables:
    x: {distribution: bernoulli, p: 0.5}
    z: {sd: 1}
    y: {parents: {z: 0.3}}

shapes:                      # location is the mean of the counts, leaving out any extra zeros
  rare: {location: 1, phi: 2, zi: 0.2, positive: 0.45}
  common: {location: 8, phi: 3, zi: 0.2, positive: 0.3}

data:                        # each family takes the values that it has
  family: [poisson, negative_binomial, zero_inflated_poisson, zero_inflated_negative_binomial]
  link: log
  shape: [rare, common]
  effect: [zero, positive]
  n: 150

fit:
  family: [poisson, negative_binomial, zero_inflated_poisson, zero_inflated_negative_binomial, normal]
  link: [log, identity]
  formula: y ~ x + z

exclude:
  - {fit_family: normal, fit_link: log}

sampler:
  engine: fast
