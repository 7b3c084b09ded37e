# Every family's sampler.
replicates: 1
data:
  family: [beta, kumaraswamy, simplex, gamma, weibull, frechet, beta_prime, gompertz,
           inverse_gaussian, transformed_normal, normal]
  link: [logit, cauchit, cloglog, log, softplus, identity]
  location: 0.4
  phi: 1.7
  effect: 0.2
  n: 30
fit: {family: normal, link: identity, formula: y ~ x, prior: flat}
