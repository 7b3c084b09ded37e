array[] vector negative_binomial_terms(vector y, vector trials) {
  return tallied(y);
}

real negative_binomial_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] log_odds = positive_log_mu(eta, link) - log(phi);
  vector[rows(eta)] log_share = softplus(log_odds);
  return shape_log_rising(phi, terms) + dot_product(terms[1], log_odds - log_share)
         - shape_dot(phi, log_share);
}
