array[] vector simplex_terms(vector y) {
  return {sqrt(y ./ (1 - y)), sqrt((1 - y) ./ y)};
}

real simplex_log_likelihood(data array[] vector terms, vector eta, real phi, int link) {
  vector[rows(eta)] mu = unit_mu(eta, link);
  real deviance = dot_self(terms[1] ./ mu - terms[2] ./ unit_rest(eta, mu, link));
  return -rows(eta) * log(phi) - 0.5 * deviance / square(phi);
}
