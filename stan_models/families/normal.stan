array[] vector normal_terms(vector y) {
  return {y};
}

// Under the identity link the model is linear: see transformed_normal.stan.
real normal_log_likelihood(data array[] vector terms, vector eta, real phi, int link) {
  real squared_error;
  if (link <= 3) {
    squared_error = dot_self(terms[1] - unit_mu(eta, link));
  } else {
    squared_error = dot_self(terms[1] - positive_mu(eta, link));
  }
  return -rows(eta) * log(phi) - 0.5 * squared_error / square(phi);
}
