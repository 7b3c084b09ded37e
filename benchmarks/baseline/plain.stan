// The baseline: each model as a practised user, or brms, would write it. Predictors are centred,
// Stan's GLM functions are used wherever there is one, other built-in densities are vectorised, and
// the rest are called in a loop, as custom families are. A transformed normal arrives as a linear
// model of link(y). Data choose the family and link only to save fifty compilations.
functions {
  vector inverse_link(vector eta, int link) {
    if (link == {{ logit }}) return inv_logit(eta);
    if (link == {{ cauchit }}) return atan(eta) / pi() + 0.5;
    if (link == {{ cloglog }}) return inv_cloglog(eta);
    if (link == {{ log }}) return exp(eta);
    if (link == {{ softplus }}) return log1p_exp(eta);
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

  real inverse_gaussian_lpdf(vector y, vector mu, real phi) {
    return 0.5 * (rows(y) * log(phi) - phi * sum(square((y - mu) ./ mu) ./ y));
  }

  real inflated(int y, real log_count, real zi) {
    return y == 0 ? log_sum_exp(log(zi), log1m(zi) + log_count) : log1m(zi) + log_count;
  }

  real ordered_beta_lpdf(real y, real eta, real phi, vector cuts) {
    if (y == 0) return log1m_inv_logit(eta - cuts[1]);
    if (y == 1) return log_inv_logit(eta - cuts[2]);
    return log_inv_logit_diff(eta - cuts[1], eta - cuts[2]) + beta_proportion_lpdf(y | inv_logit(eta), phi);
  }
}
data {
  int family, link, is_weak;
  int N, K;
  vector[N] Y;
  matrix[N, K] X;
  array[N] int counts, trials;
  int L;  // predictors of phi
  matrix[N, L] Z;
  int has_phi, has_zi, has_nu, C;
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
  array[family != {{ cumulative }}] real Intercept;
  array[has_phi] real<lower=(family == {{ frechet }})> shape;
  array[has_zi] real<lower=0, upper=1> zi;
  array[has_nu] real<lower=0> nu;
  vector[L] g;
  ordered[C] cuts;
}
model {
  real a = sum(Intercept);
  real phi = sum(shape);
  if (is_weak) {
    target += normal_lpdf(b | 0, 2.5) + normal_lpdf(Intercept | 0, 5) + lognormal_lpdf(shape | 1, 2.5);
    if (has_nu) target += lognormal_lpdf(nu | 2, 1.25);
    if (L) target += normal_lpdf(g | 0, 2.5);
    if (C) target += normal_lpdf(cuts | 0, 5);
  }
  if (link == {{ identity }} && family == {{ normal }}) target += normal_id_glm_lpdf(Y | Xc, a, b, phi);
  else if (family == {{ bernoulli }}) target += bernoulli_logit_glm_lpmf(counts | Xc, a, b);
  else if (family == {{ binomial }}) target += binomial_logit_glm_lpmf(counts | trials, Xc, a, b);
  else if (family == {{ poisson }}) target += poisson_log_glm_lpmf(counts | Xc, a, b);
  else if (family == {{ negative_binomial }}) target += neg_binomial_2_log_glm_lpmf(counts | Xc, a, b, phi);
  else if (family == {{ cumulative }}) target += ordered_logistic_glm_lpmf(counts | Xc, b, cuts);
  else if (family == {{ ordered_beta }} || has_zi) {
    vector[N] eta = a + Xc * b;
    for (n in 1 : N) {
      if (C) target += ordered_beta_lpdf(Y[n] | eta[n], phi, cuts);
      else if (family == {{ zero_inflated_poisson }}) target += inflated(counts[n], poisson_log_lpmf(counts[n] | eta[n]), zi[1]);
      else if (family == {{ zero_inflated_negative_binomial }}) target += inflated(counts[n], neg_binomial_2_log_lpmf(counts[n] | eta[n], phi), zi[1]);
      else if (Y[n] == 0) target += log(zi[1]);
      else if (family == {{ hurdle_gamma }}) target += log1m(zi[1]) + gamma_lpdf(Y[n] | phi, phi * exp(-eta[n]));
      else target += log1m(zi[1]) + lognormal_lpdf(Y[n] | eta[n], phi);
    }
  } else {
    vector[N] mu = inverse_link(a + Xc * b, link);
    if (L) {
      vector[N] phis = phi * exp(Z * g);
      if (family == {{ beta }}) target += beta_lpdf(Y | mu .* phis, (1 - mu) .* phis);
      else if (family == {{ gamma }}) target += gamma_lpdf(Y | phis, phis ./ mu);
      else fatal_error("no predictors of phi for this family");
    }
    else if (family == {{ beta }}) target += beta_lpdf(Y | mu * phi, (1 - mu) * phi);
    else if (family == {{ kumaraswamy }}) for (n in 1 : N) target += kumaraswamy_lpdf(Y[n] | mu[n], phi);
    else if (family == {{ simplex }}) for (n in 1 : N) target += simplex_lpdf(Y[n] | mu[n], phi);
    else if (family == {{ gamma }}) target += gamma_lpdf(Y | phi, phi ./ mu);
    else if (family == {{ weibull }}) target += weibull_lpdf(Y | phi, mu / tgamma(1 + 1 / phi));
    else if (family == {{ frechet }}) target += frechet_lpdf(Y | phi, mu / tgamma(1 - 1 / phi));
    else if (family == {{ beta_prime }}) for (n in 1 : N) target += beta_prime_lpdf(Y[n] | mu[n], phi);
    else if (family == {{ gompertz }}) for (n in 1 : N) target += gompertz_lpdf(Y[n] | mu[n], phi);
    else if (family == {{ inverse_gaussian }}) target += inverse_gaussian_lpdf(Y | mu, phi);
    else if (family == {{ student }}) target += student_t_lpdf(Y | nu[1], mu, phi);
    else if (family == {{ beta_binomial }}) target += beta_binomial_lpmf(counts | trials, mu * phi, (1 - mu) * phi);
    else target += normal_lpdf(Y | mu, phi);
  }
}
generated quantities {
  real b_Intercept = sum(Intercept) - dot_product(means_X, b);
}
