// A random intercept as brms writes it: centred predictors, non-centred effects, GLM primitives.
data {
  int family;  // normal, Bernoulli or Poisson
  int N, K, J;
  vector[N] Y;
  matrix[N, K] X;
  array[N] int group;
}
transformed data {
  array[N] int counts = to_int(to_array_1d(Y));
  matrix[N, K] centred;
  for (k in 1 : K) centred[ : , k] = X[ : , k] - mean(X[ : , k]);
}
parameters {
  real intercept;
  vector[K] b;
  vector<lower=0>[family == 1] sigma;
  real<lower=0> tau;
  vector[J] standard;
}
model {
  vector[J] effects = tau * standard;
  vector[N] level = intercept + effects[group];
  intercept ~ student_t(3, 0, 2.5);
  sigma ~ student_t(3, 0, 2.5);
  tau ~ student_t(3, 0, 2.5);
  standard ~ std_normal();
  if (family == 1) Y ~ normal_id_glm(centred, level, b, sigma[1]);
  if (family == 2) counts ~ bernoulli_logit_glm(centred, level, b);
  if (family == 3) counts ~ poisson_log_glm(centred, level, b);
}
