array[] vector gamma_terms(vector y) {
  return {log(y)};
}

real gamma_log_likelihood(data array[] vector terms, vector eta, real phi, int link) {
  vector[rows(eta)] log_ratio = terms[1] - positive_log_mu(eta, link);
  return rows(eta) * (phi * log(phi) - lgamma(phi)) + phi * (sum(log_ratio) - sum(exp(log_ratio)));
}
