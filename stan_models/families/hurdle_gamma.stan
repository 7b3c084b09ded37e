array[] vector hurdle_gamma_terms(vector y, vector trials) {
  return gamma_terms(y, trials);
}

real hurdle_gamma_log_likelihood(data array[] vector terms, vector eta, Shape phi, Shape zi,
                                 int link, int inside) {
  int n = rows(eta);
  vector[inside] positive = eta[1 : inside];
  return gamma_log_likelihood(terms[ : , 1 : inside], positive, shape_part(phi, 1, inside), link)
         + shape_sum(log1m(shape_part(zi, 1, inside)), inside)
         + shape_sum(log(shape_part(zi, inside + 1, n)), n - inside);
}
