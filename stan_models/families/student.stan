array[] vector student_terms(vector y, vector trials) {
  return {y};
}

real student_log_likelihood(data array[] vector terms, vector eta, Shape phi, Shape nu, int link) {
  vector[rows(eta)] errors = square(terms[1] - eta);
  vector[rows(eta)] squares = shape_times(inv(shape_product(square(phi), nu)), errors);
  Shape[rows(eta)] log_peak = lgamma(0.5 * nu + 0.5) - lgamma(0.5 * nu) - 0.5 * log(nu) - log(phi);
  return shape_sum(log_peak, rows(eta)) - 0.5 * shape_dot(nu + 1, log1p(squares));
}
