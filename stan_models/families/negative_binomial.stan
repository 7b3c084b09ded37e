array[] vector negative_binomial_terms(vector y, vector trials) {
  return {y};
}

real negative_binomial_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] log_odds = positive_log_mu(eta, link) - log(phi);
  vector[rows(eta)] total = shape_spread(phi, rows(eta)) + terms[1];
  return sum(lgamma(total)) - shape_sum(lgamma(phi), rows(eta))
         + dot_product(terms[1], log_odds) - dot_product(total, log1p(exp(log_odds)));
}
