replicates: 1
data: {family: ordered_beta, link: logit, location: 0.4, phi: 5, cutpoints: [-2, 2], effect: 0.3, n: 80}
fit:
  family: [ordered_beta, student, bernoulli]
  link: [logit, cauchit, cloglog, probit, loglog, identity]
  formula: ["y ~ x + z1; phi ~ x", "I(y > 0.4) ~ x + offset(z1)"]
exclude:
  - {fit_family: [ordered_beta, student], formula: "I(y > 0.4) ~ x + offset(z1)"}
metrics: [aic, dic, waic, loo, log_score, crps, spherical, rmse, normality]
