array[] vector binomial_terms(vector y, vector trials) {
  return {y, trials - y};
}

real binomial_log_likelihood(data array[] vector terms, vector eta, int link) {
  vector[rows(eta)] log_mu = unit_log_mu(eta, link);
  vector[rows(eta)] log_rest;
  if (link == {{ links.logit }}) {
    log_rest = log_mu - eta;
  } else {
    vector[rows(eta)] opposite = -eta;
    log_rest = unit_log_mu(opposite, mirrored(link));
  }
  return dot_product(terms[1], log_mu) + dot_product(terms[2], log_rest);
}
