array[] vector zero_inflated_poisson_terms(vector y, vector trials) {
  return poisson_terms(y, trials);
}

real zero_inflated_poisson_log_likelihood(data array[] vector terms, vector eta, Shape zi,
                                          int link, int inside) {
  int n = rows(eta);
  vector[inside] counted = eta[1 : inside];
  vector[n - inside] at_zero = eta[inside + 1 : n];
  vector[n - inside] zero = exp(-positive_mu(at_zero, link));
  Shape[n - inside] extra = shape_part(zi, inside + 1, n);
  return poisson_log_likelihood(terms[ : , 1 : inside], counted, link)
         + shape_sum(log1m(shape_part(zi, 1, inside)), inside)
         + sum(log(extra + shape_times(1 - extra, zero)));
}
