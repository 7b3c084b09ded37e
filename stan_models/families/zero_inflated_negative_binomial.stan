array[] vector zero_inflated_negative_binomial_terms(vector y, vector trials) {
  return negative_binomial_terms(y, trials);
}

real zero_inflated_negative_binomial_log_likelihood(data array[] vector terms, vector eta,
                                                    Shape phi, Shape zi, int link, int inside) {
  int n = rows(eta);
  vector[inside] counted = eta[1 : inside];
  Shape[n - inside] own = shape_part(phi, inside + 1, n);
  Shape[n - inside] extra = shape_part(zi, inside + 1, n);
  vector[n - inside] at_zero = eta[inside + 1 : n];
  vector[n - inside] log_share = log1p(shape_times(inv(own), positive_mu(at_zero, link)));
  vector[n - inside] zero = exp(shape_times(-own, log_share));
  return negative_binomial_log_likelihood(terms[ : , 1 : inside], counted, shape_part(phi, 1, inside), link)
         + shape_sum(log1m(shape_part(zi, 1, inside)), inside)
         + sum(log(extra + shape_times(1 - extra, zero)));
}
