# Yes or no. Does the link matter, and is linear regression (the linear probability model) safe?
name: binary
seed: 1
replicates: 200

graph:
  treatment: x
  variables:
    x: {distribution: bernoulli, p: 0.5}
    z: {sd: 1}
    y: {parents: {z: 0.4}}

shapes:                      # location is the probability when x and z are 0
  even: {location: 0.5, positive: 0.5}
  rare: {location: 0.08, positive: 0.6}

data:
  family: bernoulli
  link: [logit, probit, cloglog]
  shape: [even, rare]
  effect: [zero, positive]   # on each link's own scale
  n: 250

fit:
  family: [bernoulli, normal]
  link: [logit, probit, cloglog, identity]
  formula: y ~ x + z

exclude:
  - {fit_family: normal, fit_link: [logit, probit, cloglog]}

sampler:
  engine: fast
