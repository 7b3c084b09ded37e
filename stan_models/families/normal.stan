array[] vector normal_terms(vector y, vector trials) {
  return {y};
}

real normal_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] error = terms[1] - any_mu(eta, link);
  return -shape_sum(log(phi), rows(eta)) - 0.5 * shape_squares(inv_square(phi), error);
}
