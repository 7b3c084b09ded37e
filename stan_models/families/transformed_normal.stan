// Every model in which link(y) is normal about eta. The data arrive as sufficient statistics:
// `error` has one entry a coefficient, and one for the least-squares residual, whatever `count` is.
real linear_log_likelihood(vector error, real phi, int count) {
  return -count * log(phi) - 0.5 * dot_self(error) / square(phi);
}
