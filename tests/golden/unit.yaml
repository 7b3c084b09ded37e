replicates: 1
data: {family: beta, link: logit, shape: asymmetric, effect: positive, n: 80}
fit:
  family: [beta, kumaraswamy, simplex, transformed_normal, normal]
  link: [logit, cauchit, cloglog, identity, probit, loglog]
  formula: y ~ x + z1 + z2
  prior: [flat, weak]
metrics: [aic, dic, waic, loo, log_score, crps, spherical, rmse, normality]
