array[] vector weibull_terms(vector y) {
  return {log(y)};
}

// (y / scale)^power is standard exponential. The power is phi here, and -phi for the Fréchet.
real weibull_log_likelihood(data array[] vector terms, vector eta, real power, int link) {
  vector[rows(eta)] z = power * (terms[1] - positive_log_mu(eta, link) + lgamma(1 + inv(power)));
  return rows(eta) * log(abs(power)) + sum(z) - sum(exp(z));
}
