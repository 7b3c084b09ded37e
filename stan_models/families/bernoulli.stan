array[] vector bernoulli_terms(vector y, vector trials) {
  return append_array(binomial_terms(y, rep_vector(1, rows(y))), {1 - 2 * y});
}

real bernoulli_log_likelihood(data array[] vector terms, vector eta, int link) {
  real total;
  if (link == {{ links.logit }}) {
    // Two rows share a logarithm. This overflows only where one of them is all but impossible.
    int half = rows(eta) %/% 2;
    vector[rows(eta)] inverse = exp(terms[3] .* eta) + 1;
    total = -sum(log(inverse[1 : half] .* inverse[half + 1 : 2 * half]));
    if (rows(eta) % 2) total -= log(inverse[rows(eta)]);
  } else if (link == mirrored(link)) {
    vector[rows(eta)] towards = -terms[3] .* eta;
    total = sum(unit_log_mu(towards, link));
  } else {
    total = binomial_log_likelihood(terms, eta, link);
  }
  return total;
}
