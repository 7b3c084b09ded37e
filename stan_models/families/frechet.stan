array[] vector frechet_terms(vector y, vector trials) {
  return weibull_terms(y, trials);
}

real frechet_log_likelihood(data array[] vector terms, vector eta, Shape phi, int link) {
  Shape[rows(eta)] power = -phi;
  return weibull_log_likelihood(terms, eta, power, link);
}
