array[] vector beta_binomial_terms(vector y, vector trials) {
  return {y, trials - y, trials};
}

real beta_binomial_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] mu = unit_mu(eta, link);
  vector[rows(eta)] a = shape_times(phi, mu);
  vector[rows(eta)] b = shape_times(phi, unit_rest(eta, mu, link));
  return sum(lgamma(a + terms[1]) - lgamma(a)) + sum(lgamma(b + terms[2]) - lgamma(b))
         + shape_sum(lgamma(phi), rows(eta)) - sum(lgamma(shape_spread(phi, rows(eta)) + terms[3]));
}
