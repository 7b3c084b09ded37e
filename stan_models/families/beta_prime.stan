array[] vector beta_prime_terms(vector y) {
  return {-log1p(inv(y)), rep_vector(sum(log1p(y)), rows(y))};
}

real beta_prime_log_likelihood(data array[] vector terms, vector eta, real phi, int link) {
  vector[rows(eta)] a = (phi + 1) * positive_mu(eta, link);
  real b = phi + 2;
  return dot_product(a, terms[1]) - b * terms[2, 1]
         + sum(lgamma(a + b)) - sum(lgamma(a)) - rows(eta) * lgamma(b);
}
