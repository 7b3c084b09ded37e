replicates: 1
data: {family: gamma, link: softplus, shape: heavy_tail, effect: positive, n: 80}
fit:
  family: [gamma, weibull, frechet, beta_prime, gompertz, inverse_gaussian, transformed_normal, normal]
  link: [log, softplus, inverse]
  formula: y ~ x + z1 + z2
  prior: [flat, weak]
metrics: [aic, dic, waic, loo, log_score, crps, spherical, rmse, normality]
