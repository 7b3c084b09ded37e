array[] vector beta_terms(vector y) {
  return {log(y), log1m(y)};
}

real beta_log_likelihood(data array[] vector terms, vector eta, real phi, int link) {
  vector[rows(eta)] mu = unit_mu(eta, link);
  vector[rows(eta)] a = phi * mu;
  vector[rows(eta)] b = phi * unit_rest(eta, mu, link);
  return dot_product(a, terms[1]) + dot_product(b, terms[2])
         + rows(eta) * lgamma(phi) - sum(lgamma(a)) - sum(lgamma(b));
}
