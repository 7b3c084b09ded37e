replicates: 1
data: {family: beta_binomial, link: logit, location: 0.3, phi: 3, trials: 6, effect: 0.3, n: 80}
fit:
  family: [binomial, beta_binomial, poisson, negative_binomial, zero_inflated_poisson,
           zero_inflated_negative_binomial, hurdle_gamma, hurdle_lognormal, cumulative]
  link: [logit, cauchit, cloglog, probit, loglog, log, softplus]
  formula: y ~ x + z1
metrics: [aic, dic, waic, loo, log_score, crps, spherical, rmse, normality]
