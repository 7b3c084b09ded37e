array[] vector poisson_terms(vector y, vector trials) {
  return {y};
}

real poisson_log_likelihood(data array[] vector terms, vector eta, int link) {
  vector[rows(eta)] log_mu = positive_log_mu(eta, link);
  return dot_product(terms[1], log_mu) - sum(exp(log_mu));
}
