// Each function has one exit and only whole-vector operations, so that stanc can inline it and
// keep the vector as one autodiff node.
// An inlined argument is evaluated at each use, so callers give it a name first.

vector softplus(vector x) {
  vector[rows(x)] found;
  // Whether all lie from -12 to 700. stanc cannot keep a vector whole through min or max.
  if (norm1(x + 12) + norm1(x - 700) < 712.0 * rows(x) + 1) {
    // Good to 1e-16, in half the time. stanc would put log1p_exp back if the 1 came first.
    found = log(exp(x) + 1);
  } else {
    found = log1p_exp(x);
  }
  return found;
}

vector unit_mu(vector eta, int link) {
  vector[rows(eta)] mu;
  if (link == {{ links.logit }}) {
    mu = inv(1 + exp(-eta));
  } else if (link == {{ links.cauchit }}) {
    mu = 0.5 + atan(eta) * inv(pi());
  } else if (link == {{ links.cloglog }}) {
    mu = -expm1(-exp(eta));
  } else if (link == {{ links.loglog }}) {
    mu = exp(-exp(-eta));
  } else {
    mu = 0.5 * erfc(-inv_sqrt(2) * eta);
  }
  return mu;
}

// 1 - mu. Under cloglog mu rounds to 1 from eta = 3.6, so the subtraction will not always do.
vector unit_rest(vector eta, vector mu, int link) {
  vector[rows(eta)] rest;
  if (link == {{ links.cloglog }}) {
    rest = exp(-exp(eta));
  } else if (link == {{ links.probit }}) {
    rest = 0.5 * erfc(inv_sqrt(2) * eta);
  } else {
    rest = 1 - mu;
  }
  return rest;
}

vector unit_log_mu(vector eta, int link) {
  vector[rows(eta)] log_mu;
  if (link == {{ links.logit }}) {
    vector[rows(eta)] against = -eta;
    log_mu = -softplus(against);
  } else if (link == {{ links.cauchit }}) {
    log_mu = log(0.5 + atan(eta) * inv(pi()));
  } else if (link == {{ links.cloglog }}) {
    log_mu = log1m_exp(-exp(eta));
  } else if (link == {{ links.loglog }}) {
    log_mu = -exp(-eta);
  } else {
    log_mu = log(0.5 * erfc(-inv_sqrt(2) * eta) + 1e-300);  // so that no count of 0 meets -inf
  }
  return log_mu;
}

// The link under which -eta gives 1 - mu.
int mirrored(int link) {
  return link == {{ links.cloglog }} ? {{ links.loglog }} : link == {{ links.loglog }} ? {{ links.cloglog }} : link;
}

vector positive_mu(vector eta, int link) {
  vector[rows(eta)] mu;
  if (link == {{ links.log }}) {
    mu = exp(eta);
  } else {
    mu = softplus(eta);
  }
  return mu;
}

vector positive_log_mu(vector eta, int link) {
  vector[rows(eta)] log_mu;
  if (link == {{ links.log }}) {
    log_mu = eta;
  } else if (link == {{ links.softplus }}) {
    log_mu = log(softplus(eta));
  } else {
    log_mu = -log(eta);
  }
  return log_mu;
}

vector any_mu(vector eta, int link) {
  vector[rows(eta)] mu;
  if (link == {{ links.identity }}) {
    mu = eta;
  } else if (link == {{ links.log }} || link == {{ links.softplus }}) {
    mu = positive_mu(eta, link);
  } else {
    mu = unit_mu(eta, link);
  }
  return mu;
}
