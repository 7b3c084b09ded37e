array[] vector inverse_gaussian_terms(vector y, vector trials) {
  return {sqrt(y), inv_sqrt(y)};
}

real inverse_gaussian_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] error = terms[1] ./ positive_mu(eta, link) - terms[2];
  return 0.5 * (shape_sum(log(phi), rows(eta)) - shape_squares(phi, error));
}
