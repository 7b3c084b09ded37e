array[] vector beta_prime_terms(vector y, vector trials) {
  return {-log1p(inv(y)), log1p(y)};
}

real beta_prime_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  vector[rows(eta)] a = shape_times(phi + 1, positive_mu(eta, link));
  Shape[rows(eta)] b = phi + 2;
  return dot_product(a, terms[1]) - shape_dot(b, terms[2])
         + sum(lgamma(a + b)) - sum(lgamma(a)) - shape_sum(lgamma(b), rows(eta));
}
