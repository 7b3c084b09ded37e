array[] vector bernoulli_terms(vector y, vector trials) {
  return append_array(binomial_terms(y, rep_vector(1, rows(y))), {1 - 2 * y});
}

real bernoulli_log_likelihood(data array[] vector terms, vector eta, int link) {
  real total;
  if (link == {{ links.logit }}) {  // this overflows only where a row is all but impossible
    total = -sum(plain_softplus(terms[3] .* eta));
  } else if (link == mirrored(link)) {
    vector[rows(eta)] towards = -terms[3] .* eta;
    total = sum(unit_log_mu(towards, link));
  } else {
    total = binomial_log_likelihood(terms, eta, link);
  }
  return total;
}
