# Every family's sampler.
replicates: 1
data:
  family: [beta, kumaraswamy, simplex, gamma, weibull, frechet, beta_prime, gompertz,
           inverse_gaussian, transformed_normal, normal, student, bernoulli, binomial, beta_binomial,
           poisson, negative_binomial, zero_inflated_poisson, zero_inflated_negative_binomial,
           hurdle_gamma, hurdle_lognormal, ordered_beta, cumulative]
  link: [logit, cauchit, cloglog, log, softplus, identity, probit, loglog, inverse]
  location: 0.4
  phi: 1.7
  zi: 0.3
  nu: 4
  trials: 9
  thresholds: [-1, 0.2, 1]
  cutpoints: [-2, 1]
  boundary: 1e-6
  effect: 0.2
  n: 30
fit: {family: normal, link: identity, formula: y ~ x, prior: flat}
