// The density of a parameter's own value, carried over to its link's scale.
real prior_term(real u, int link, int kernel, data vector a) {
  real x = u;
  real log_density = 0;
  if (link == {{ links.log }}) {
    x = exp(u);
    log_density = u;
  } else if (link == {{ links.logit }}) {
    x = inv_logit(u);
    log_density = log_inv_logit(u) + log1m_inv_logit(u);
  }
  if (kernel == {{ kernels.normal }}) log_density += -0.5 * square((x - a[1]) / a[2]);
  if (kernel == {{ kernels.lognormal }}) log_density += -0.5 * square((log(x) - a[1]) / a[2]) - log(x);
  if (kernel == {{ kernels.student_t }}) log_density += -(a[1] + 1) / 2 * log1p(square((x - a[2]) / a[3]) / a[1]);
  if (kernel == {{ kernels.gamma }}) log_density += (a[1] - 1) * log(x) - a[2] * x;
  if (kernel == {{ kernels.beta }}) log_density += (a[1] - 1) * log(x) + (a[2] - 1) * log1m(x);
  return log_density;
}
