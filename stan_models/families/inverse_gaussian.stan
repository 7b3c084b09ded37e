array[] vector inverse_gaussian_terms(vector y) {
  return {sqrt(y), inv_sqrt(y)};
}

real inverse_gaussian_log_likelihood(data array[] vector terms, vector eta, real phi, int link) {
  real deviance = dot_self(terms[1] ./ positive_mu(eta, link) - terms[2]);
  return 0.5 * (rows(eta) * log(phi) - phi * deviance);
}
