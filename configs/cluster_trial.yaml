# A trial that randomises whole clinics of 15 patients. How many give 80% power, and what does it
# cost to ignore them?
name: cluster_trial
seed: 1
replicates: 500

graph:
  treatment: x
  groups:
    clinic: {size: 15}       # or a list to cross, or such as "uniform(5, 25)" for unequal clinics
  variables:
    x: {distribution: allocation, p: 0.5, per: clinic}
    u: {sd: 0.316, per: clinic}   # with phi, an intraclass correlation of 0.1
    y: {parents: {u: 1}}

data:
  family: normal
  link: identity
  location: 0
  phi: 0.949
  effect: [zero, 0.4]
  n: [300, 450, 600]         # 20, 30 and 40 clinics

fit:
  family: normal
  link: identity
  formula: [y ~ x, y ~ x + (1 | clinic)]

sampler:
  engine: fast
