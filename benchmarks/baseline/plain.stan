// The baseline: each model in the style that brms generates. Predictors are centred, built-in
// densities are vectorised, and the others are called in a loop, as custom families are.
// Family and link are chosen by data only to save thirty compilations; the codes are glmsim's.
functions {
  vector inverse_link(vector eta, int link) {
    if (link == 1) return inv_logit(eta);
    if (link == 2) return atan(eta) / pi() + 0.5;
    if (link == 3) return inv_cloglog(eta);
    if (link == 4) return exp(eta);
    if (link == 5) return log1p_exp(eta);
    return eta;
  }

  real kumaraswamy_lpdf(real y, real mu, real phi) {
    real q = -log2() / log1m(mu ^ phi);
    return log(phi) + log(q) + (phi - 1) * log(y) + (q - 1) * log1m(y ^ phi);
  }

  real simplex_lpdf(real y, real mu, real phi) {
    real deviance = square(y - mu) / (y * (1 - y) * square(mu * (1 - mu)));
    return -0.5 * log(2 * pi() * square(phi) * (y * (1 - y)) ^ 3) - deviance / (2 * square(phi));
  }

  real beta_prime_lpdf(real y, real mu, real phi) {
    real a = mu * (phi + 1);
    real b = phi + 2;
    return (a - 1) * log(y) - (a + b) * log1p(y) - lbeta(a, b);
  }

  real gompertz_lpdf(real y, real mu, real phi) {
    real level = log2() / expm1(phi * mu);
    return log(level * phi) + phi * y - level * expm1(phi * y);
  }

  real transformed_normal_lpdf(real y, real mu, real phi, int link) {
    if (link == 1) return normal_lpdf(logit(y) | mu, phi) - log(y) - log1m(y);
    if (link == 2) {
      real t = tan(pi() * (y - 0.5));
      return normal_lpdf(t | mu, phi) + log(pi()) + log1p(square(t));
    }
    if (link == 3) return normal_lpdf(log(-log1m(y)) | mu, phi) - log((y - 1) * log1m(y));
    return normal_lpdf(y + log1m_exp(-y) | mu, phi) - log1m_exp(-y);
  }
}
data {
  int<lower=1, upper=10> family;
  int<lower=1, upper=6> link;
  int<lower=1> N;
  int<lower=1> K;
  vector[N] Y;
  matrix[N, K] X;
}
transformed data {
  matrix[N, K] Xc;
  vector[K] means_X;
  for (k in 1 : K) {
    means_X[k] = mean(X[ : , k]);
    Xc[ : , k] = X[ : , k] - means_X[k];
  }
}
parameters {
  vector[K] b;
  real Intercept;
  real<lower=(family == 6)> phi;
}
model {
  if (link == 6) {
    target += normal_id_glm_lpdf(Y | Xc, Intercept, b, phi);
  } else {
    vector[N] mu = Intercept + Xc * b;
    if (family != 9) mu = inverse_link(mu, link);

    if (family == 1) target += beta_lpdf(Y | mu * phi, (1 - mu) * phi);
    else if (family == 2) for (n in 1 : N) target += kumaraswamy_lpdf(Y[n] | mu[n], phi);
    else if (family == 3) for (n in 1 : N) target += simplex_lpdf(Y[n] | mu[n], phi);
    else if (family == 4) target += gamma_lpdf(Y | phi, phi ./ mu);
    else if (family == 5) target += weibull_lpdf(Y | phi, mu / tgamma(1 + 1 / phi));
    else if (family == 6) target += frechet_lpdf(Y | phi, mu / tgamma(1 - 1 / phi));
    else if (family == 7) for (n in 1 : N) target += beta_prime_lpdf(Y[n] | mu[n], phi);
    else if (family == 8) for (n in 1 : N) target += gompertz_lpdf(Y[n] | mu[n], phi);
    else if (family == 10) target += normal_lpdf(Y | mu, phi);
    else if (link == 4) target += lognormal_lpdf(Y | mu, phi);
    else for (n in 1 : N) target += transformed_normal_lpdf(Y[n] | mu[n], phi, link);
  }
}
generated quantities {
  real b_Intercept = Intercept - dot_product(means_X, b);
}
