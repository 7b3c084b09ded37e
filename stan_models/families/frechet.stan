array[] vector frechet_terms(vector y) {
  return weibull_terms(y);
}

real frechet_log_likelihood(data array[] vector terms, vector eta, real phi, int link) {
  return weibull_log_likelihood(terms, eta, -phi, link);
}
