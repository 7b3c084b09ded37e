// Every model in which link(y) is normal about eta, with a constant sd. The data are sufficient
// statistics: an entry for each coefficient, and one for the residual, whatever `count` is.
array[] vector linear_terms(vector y, vector trials) {
  return {y};
}

real linear_log_likelihood(data array[] vector terms, vector eta, real phi, int link, int count) {
  return -count * log(phi) - 0.5 * dot_self(terms[1] - eta) / square(phi);
}
