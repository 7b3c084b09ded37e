array[] vector bernoulli_terms(vector y, vector trials) {
  return append_array(binomial_terms(y, rep_vector(1, rows(y))), {2 * y - 1});
}

real bernoulli_log_likelihood(data array[] vector terms, vector eta, int link) {
  real total;
  if (link == mirrored(link)) {
    total = sum(unit_log_mu(terms[3] .* eta, link));
  } else {
    total = binomial_log_likelihood(terms, eta, link);
  }
  return total;
}
