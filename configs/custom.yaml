# A study of your own problem, showing most of what a config can say. Here: does a treatment change
# costs, when sicker patients are both treated more often and dearer?
name: custom
seed: 1
replicates: 100

graph:
  treatment: treated
  variables:                 # the coefficient of parent p in variable v is called p_v
    severity: {distribution: normal, mean: 0, sd: 1}
    age: {distribution: uniform, lower: -1, upper: 1}
    treated: {distribution: bernoulli, p: 0.4, parents: {severity: 0.8}}  # on the logit scale
    y: {parents: {severity: 0.3, age: 0.2}}                               # on the link's scale

shapes:
  skewed:
    location: 100            # mu when all predictors are 0
    phi:                     # one value, or one for each family; drawn anew for each dataset here
      gamma: uniform(2, 6)
      transformed_normal: 0.5

data:
  family: [gamma, transformed_normal]
  link: log
  shape: skewed
  effect: [zero, 0.25]
  n: 120
  severity_y: [0, 0.3]       # any coefficient, phi or location can be a factor

overrides:                   # change any value for the conditions that match
  - where: {family: transformed_normal}
    set: {age_y: 0.1}

fit:
  family: [gamma, transformed_normal]
  link: log
  formula:
    - y ~ treated + severity + age
    - y ~ treated + age      # omits the confounder
  prior: weak                # or flat, or one that you name under `priors`

metrics: [aic]               # also bic, dic, waic, loo, kfold, log_score, crps, ...

sampler:
  engine: fast
