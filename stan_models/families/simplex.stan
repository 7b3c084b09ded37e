array[] vector simplex_terms(vector y, vector trials) {
  return {sqrt(y ./ (1 - y)), sqrt((1 - y) ./ y)};
}

real simplex_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] mu = unit_mu(eta, link);
  vector[rows(eta)] error = terms[1] ./ mu - terms[2] ./ unit_rest(eta, mu, link);
  return -shape_sum(log(phi), rows(eta)) - 0.5 * shape_squares(inv_square(phi), error);
}
