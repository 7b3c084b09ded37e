array[] vector kumaraswamy_terms(vector y) {
  return {log(y), rep_vector(sum(log(y)), rows(y))};
}

real kumaraswamy_log_likelihood(data array[] vector terms, vector eta, real phi, int link) {
  vector[rows(eta)] q = -log2() ./ log1m_exp(phi * unit_log_mu(eta, link));
  vector[rows(eta)] log_rest = log1m_exp(rep_vector(phi, rows(eta)) .* terms[1]);
  return rows(eta) * log(phi) + phi * terms[2, 1] + sum(log(q)) + dot_product(q - 1, log_rest);
}
