// Links by code: 1 logit, 2 cauchit, 3 cloglog, 4 log, 5 softplus, 6 identity.
// Each function has one exit and only whole-vector operations, so that stanc can inline it and
// keep the vector as one autodiff node.

vector unit_mu(vector eta, int link) {
  vector[rows(eta)] mu;
  if (link == 1) {
    mu = inv(1 + exp(-eta));
  } else if (link == 2) {
    mu = 0.5 + atan(eta) * inv(pi());
  } else {
    mu = -expm1(-exp(eta));
  }
  return mu;
}

// 1 - mu. Under cloglog mu rounds to 1 from eta = 3.6, so the subtraction will not do.
vector unit_rest(vector eta, vector mu, int link) {
  vector[rows(eta)] rest;
  if (link == 3) {
    rest = exp(-exp(eta));
  } else {
    rest = 1 - mu;
  }
  return rest;
}

vector unit_log_mu(vector eta, int link) {
  vector[rows(eta)] log_mu;
  if (link == 1) {
    log_mu = -log(1 + exp(-eta));
  } else if (link == 2) {
    log_mu = log(0.5 + atan(eta) * inv(pi()));
  } else {
    log_mu = log1m_exp(-exp(eta));
  }
  return log_mu;
}

vector positive_mu(vector eta, int link) {
  vector[rows(eta)] mu;
  if (link == 4) {
    mu = exp(eta);
  } else {
    mu = log1p_exp(eta);
  }
  return mu;
}

vector positive_log_mu(vector eta, int link) {
  vector[rows(eta)] log_mu;
  if (link == 4) {
    log_mu = eta;
  } else {
    log_mu = log(log1p_exp(eta));
  }
  return log_mu;
}
