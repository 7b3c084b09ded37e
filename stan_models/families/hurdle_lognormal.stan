array[] vector hurdle_lognormal_terms(vector y, vector trials) {
  return normal_terms(log(y), trials);
}

real hurdle_lognormal_log_likelihood(data array[] vector terms, vector eta, Shape phi, Shape zi,
                                 int link, int inside) {
  int n = rows(eta);
  vector[inside] positive = eta[1 : inside];
  return normal_log_likelihood(terms[ : , 1 : inside], positive, shape_part(phi, 1, inside), {{ links.identity }})
         + shape_sum(log1m(shape_part(zi, 1, inside)), inside)
         + shape_sum(log(shape_part(zi, inside + 1, n)), n - inside);
}
