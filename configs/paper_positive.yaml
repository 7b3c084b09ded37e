# Scholz & Bürkner (2023), positive responses: 648,000 fits.
# The shapes, the graph and the positive effects are glmsim's defaults.
name: paper_positive
seed: 2023
replicates: 200

data:
  family: [gamma, weibull, frechet, beta_prime, gompertz, transformed_normal]
  link: [log, softplus]
  shape: [ramp, heavy_tail, thin_tail]
  effect: [zero, positive]
  n: 100

fit:
  family: [gamma, weibull, frechet, beta_prime, gompertz, transformed_normal, normal]
  link: [log, softplus, identity]  # identity pairs with normal alone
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
