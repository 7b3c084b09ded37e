array[] vector gompertz_terms(vector y) {
  return {y};
}

// expm1(x) is taken as -exp(x) expm1(-x), so that only the difference y - mu is exponentiated.
real gompertz_log_likelihood(data array[] vector terms, vector eta, real phi, int link) {
  vector[rows(eta)] at_y = rep_vector(-phi, rows(eta)) .* terms[1];
  vector[rows(eta)] at_median = -phi * positive_mu(eta, link);
  vector[rows(eta)] log_growth = at_median - at_y - log(-expm1(at_median));
  return rows(eta) * log(phi) + sum(log_growth)
         + log2() * dot_product(exp(log_growth), expm1(at_y));
}
