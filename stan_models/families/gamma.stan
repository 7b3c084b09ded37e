array[] vector gamma_terms(vector y, vector trials) {
  return {log(y)};
}

real gamma_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] log_ratio = terms[1] - positive_log_mu(eta, link);
  return shape_sum(shape_product(phi, log(phi)) - lgamma(phi), rows(eta))
         + shape_dot(phi, log_ratio) - shape_dot(phi, exp(log_ratio));
}
