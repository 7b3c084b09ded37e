name: paper
seed: 2023
replicates: 4
data:
  family: [beta, gamma]
  link: [logit, softplus]
  shape: [bathtub, ramp]
  effect: [zero, positive]
  n: 60
fit:
  family: [beta, frechet, normal]
  link: [logit, softplus, identity]
  formula: y ~ x + z1 + z2
exclude:
  - {fit_family: normal, fit_link: softplus}
