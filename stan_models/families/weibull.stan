array[] vector weibull_terms(vector y, vector trials) {
  return {log(y)};
}

// (y / scale)^power is standard exponential. The power is phi here, and -phi for the Fréchet.
real weibull_log_likelihood(data array[] vector terms, vector eta, Shape power, int link) {
  vector[rows(eta)] log_ratio = terms[1] - positive_log_mu(eta, link) + lgamma(1 + inv(power));
  vector[rows(eta)] z = shape_times(power, log_ratio);
  return shape_sum(log(abs(power)), rows(eta)) + sum(z) - sum(exp(z));
}
