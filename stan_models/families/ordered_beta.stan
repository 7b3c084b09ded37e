array[] vector ordered_beta_terms(vector y, vector trials) {
  // The last two mark the rows below 1, and those above 0. The ceiling of 1 - y is 1 for all but 1.
  return append_array(beta_terms(y, trials), {ceil(1 - y), ceil(y)});
}

real ordered_beta_log_likelihood(data array[] vector terms, vector eta, Shape phi, Shape first,
                                 Shape second, int link, int inside) {
  vector[inside] between = eta[1 : inside];
  vector[rows(eta)] over = eta - first;
  vector[rows(eta)] under = second - eta;
  // P(between) is P(0) P(1) expm1(second - first).
  return beta_log_likelihood(terms[ : , 1 : inside], between, shape_part(phi, 1, inside), link)
         - dot_product(terms[3], softplus(over)) - dot_product(terms[4], softplus(under))
         + shape_sum(log(expm1(shape_part(second - first, 1, inside))), inside);
}
