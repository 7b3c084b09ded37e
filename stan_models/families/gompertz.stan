array[] vector gompertz_terms(vector y, vector trials) {
  return {y};
}

// expm1(x) is taken as -exp(x) expm1(-x), so that only the difference y - mu is exponentiated.
real gompertz_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] at_y = shape_spread(-phi, rows(eta)) .* terms[1];
  vector[rows(eta)] at_median = shape_times(-phi, positive_mu(eta, link));
  vector[rows(eta)] log_growth = at_median - at_y - log(-expm1(at_median));
  return shape_sum(log(phi), rows(eta)) + sum(log_growth)
         + log2() * dot_product(exp(log_growth), expm1(at_y));
}
