// Every family and link, selected by data, so that glmsim compiles once.
//
// The sampler moves in z, an affine image of the coefficients and of u = log(phi - phi_lower) in
// which the posterior is close to standard normal. glmsim maps the draws back.
// Densities leave out the terms that depend on y alone.
functions {
  #include links.stan
  #include families/beta.stan
  #include families/kumaraswamy.stan
  #include families/simplex.stan
  #include families/gamma.stan
  #include families/weibull.stan
  #include families/frechet.stan
  #include families/beta_prime.stan
  #include families/gompertz.stan
  #include families/transformed_normal.stan
  #include families/normal.stan
  #include families/inverse_gaussian.stan

  array[] vector family_terms(vector y, int family) {
    if (family == 1) return beta_terms(y);
    if (family == 2) return kumaraswamy_terms(y);
    if (family == 3) return simplex_terms(y);
    if (family == 4) return gamma_terms(y);
    if (family == 5) return weibull_terms(y);
    if (family == 6) return frechet_terms(y);
    if (family == 7) return beta_prime_terms(y);
    if (family == 8) return gompertz_terms(y);
    if (family == 11) return inverse_gaussian_terms(y);
    return normal_terms(y);
  }
}
data {
  int<lower=1> family;  // position in glmsim's registry; 9 for every linear model
  int<lower=1, upper=6> link;
  int<lower=1> count;  // observations
  int<lower=1> N;  // rows of eta: fewer than count for a linear model
  int<lower=1> D;
  vector[N] y;
  vector[N] eta_centre;
  matrix[N, D] eta_slope;
  real u_centre;
  vector[D] u_slope;
  real phi_lower;

  // Normal priors: prior_centre + prior_slope * z is standard normal.
  int<lower=0> P;
  vector[P] prior_centre;
  vector[P * D] prior_slope;  // by column; JSON cannot give an empty matrix its width
  // The log prior of u, with its Jacobian, is a u - b exp(u) - c (u - d)^2 / 2.
  vector[4] u_prior;

  // A chain below this u, or this far from z = 0, has run away and will not return.
  real escape_u;
  real escape_distance;
}
transformed data {
  array[size(family_terms(y, family))] vector[N] terms = family_terms(y, family);
  matrix[P, D] prior_matrix = to_matrix(prior_slope, P, D);
}
parameters {
  vector[D] z;
}
model {
  vector[N] eta = eta_centre + eta_slope * z;
  real u = u_centre + dot_product(u_slope, z);
  real excess = exp(u);
  real phi = phi_lower + excess;
  real log_likelihood;

  if (family == 1) log_likelihood = beta_log_likelihood(terms, eta, phi, link);
  else if (family == 2) log_likelihood = kumaraswamy_log_likelihood(terms, eta, phi, link);
  else if (family == 3) log_likelihood = simplex_log_likelihood(terms, eta, phi, link);
  else if (family == 4) log_likelihood = gamma_log_likelihood(terms, eta, phi, link);
  else if (family == 5) log_likelihood = weibull_log_likelihood(terms, eta, phi, link);
  else if (family == 6) log_likelihood = frechet_log_likelihood(terms, eta, phi, link);
  else if (family == 7) log_likelihood = beta_prime_log_likelihood(terms, eta, phi, link);
  else if (family == 8) log_likelihood = gompertz_log_likelihood(terms, eta, phi, link);
  else if (family == 9) log_likelihood = linear_log_likelihood(y - eta, phi, count);
  else if (family == 10) log_likelihood = normal_log_likelihood(terms, eta, phi, link);
  else if (family == 11) log_likelihood = inverse_gaussian_log_likelihood(terms, eta, phi, link);
  else fatal_error("no family has the code ", family);

  target += log_likelihood;
  target += u_prior[1] * u - u_prior[2] * excess - 0.5 * u_prior[3] * square(u - u_prior[4]);
  if (P > 0) target += -0.5 * dot_self(prior_centre + prior_matrix * z);
}
generated quantities {
  if (u_centre + dot_product(u_slope, z) < escape_u || norm2(z) > escape_distance) {
    fatal_error("runaway posterior");
  }
}
