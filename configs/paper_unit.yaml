# Scholz & Bürkner (2023), responses in the unit interval: 691,200 fits.
# The shapes, the graph and the positive effects are glmsim's defaults.
name: paper_unit
seed: 2023
replicates: 200

data:
  family: [beta, kumaraswamy, simplex, transformed_normal]
  link: [logit, cauchit, cloglog]
  shape: [symmetric, asymmetric, bathtub]
  effect: [zero, positive]
  n: 100

fit:
  family: [beta, kumaraswamy, simplex, transformed_normal, normal]
  link: [logit, cauchit, cloglog, identity]  # identity pairs with normal alone
  prior: flat
  formula:
    - y ~ x + z1 + z2       # the true predictors
    - y ~ x + z1            # less precise, still unbiased
    - y ~ x + z1 + z2 + z3  # adds a cause of x alone

# The paper's 500 warm-up draws at adapt_delta 0.8 are what glmsim falls back to when its shorter
# warm-up mixes badly. Add "warmup: 500" and "adapt_delta: 0.8" to use them in every fit.
sampler:
  chains: 2
  draws: 2000
