# A small treated arm whose spread differs from the controls'. Linear regression assumes one
# spread; a formula for phi gives each arm its own, as Welch's test does.
name: unequal_spread
seed: 1
replicates: 1000

graph:
  treatment: x
  variables:
    x: {distribution: bernoulli, p: 0.3}
    phi: {parents: {x: 0}}   # added to log phi; the coefficient is called x_phi

data:
  family: normal
  link: identity
  location: 0
  phi: 1                     # the controls' sd
  x_phi: [-0.7, 0, 0.7]      # the treated have half, the same, and twice that sd
  effect: [zero, 0.8]
  n: 80

fit:
  family: normal
  link: identity
  formula: [y ~ x, y ~ x; phi ~ x]

sampler:
  engine: fast
