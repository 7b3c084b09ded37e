array[] vector beta_binomial_terms(vector y, vector trials) {
  return append_array(tallied(trials), {y, trials - y});
}

real beta_binomial_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] mu = unit_mu(eta, link);
  vector[rows(eta)] a = shape_times(phi, mu);
  vector[rows(eta)] b = shape_times(phi, unit_rest(eta, mu, link));
  return sum(lgamma(a + terms[5]) - lgamma(a)) + sum(lgamma(b + terms[6]) - lgamma(b))
         - shape_log_rising(phi, terms);
}
