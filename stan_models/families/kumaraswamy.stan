array[] vector kumaraswamy_terms(vector y, vector trials) {
  return {log(y)};
}

real kumaraswamy_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] q = -log2() ./ log1m_exp(shape_times(phi, unit_log_mu(eta, link)));
  vector[rows(eta)] log_rest = log1m_exp(shape_spread(phi, rows(eta)) .* terms[1]);
  return shape_sum(log(phi), rows(eta)) + shape_dot(phi, terms[1])
         + sum(log(q)) + dot_product(q - 1, log_rest);
}
