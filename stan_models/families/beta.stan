array[] vector beta_terms(vector y, vector trials) {
  return {log(y), log1m(y)};
}

real beta_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] mu = unit_mu(eta, link);
  vector[rows(eta)] a = shape_times(phi, mu);
  vector[rows(eta)] b = shape_times(phi, unit_rest(eta, mu, link));
  return dot_product(a, terms[1]) + dot_product(b, terms[2])
         + shape_sum(lgamma(phi), rows(eta)) - sum(lgamma(a)) - sum(lgamma(b));
}
