# A small study: proportions come from a beta or a simplex distribution. Does it matter whether
# the analyst fits the right one, a logit-normal, or plain linear regression?
#
#   glmsim run demo.yaml -o studies/demo
#   glmsim report studies/demo
name: demo
seed: 42
replicates: 600              # datasets for each condition; enough to judge a false positive rate

data:                        # every combination is a condition; one value stands for a list of one
  family: [beta, simplex]
  link: logit
  shape: asymmetric          # or symmetric, bathtub; for positive data ramp, heavy_tail, thin_tail
  effect: [zero, positive]   # or numbers; zero gives the false positive rate
  n: 100

fit:                         # every model is fitted to every dataset
  family: [beta, simplex, transformed_normal, normal]
  link: [logit, identity]    # identity pairs with normal alone
  formula: y ~ x + z1 + z2   # x is the treatment; z1 confounds it

exclude:
  - {fit_family: normal, fit_link: logit}

sampler:
  engine: fast               # or cmdstan: the same posteriors, in about ten times as long
