# What every config starts from: the constants of Scholz & Bürkner (2023), "Posterior accuracy and
# calibration under misspecification in Bayesian generalized linear models".

graph:
  treatment: x
  variables:
    z1: {sd: 0.5}                                  # fork
    z2: {sd: 0.5}                                  # cause of y alone
    z3: {sd: 0.5}                                  # cause of x alone
    x: {sd: 0.5, parents: {z1: 0.65, z3: 0.8}}
    y: {parents: {z1: 0.65, z2: 0.8}}
    z4: {sd: 0.5, parents: {x: 0.8, y: 1}}         # collider

# The paper redraws a row whose response is within `boundary` of an end of its range.
shapes:
  symmetric:
    location: 0.5
    boundary: 1e-6
    phi:
      beta: 10
      kumaraswamy: 4
      simplex: 1
      transformed_normal: {logit: 0.65, cauchit: 0.4, cloglog: 0.3}
  asymmetric:
    location: 0.25
    boundary: 1e-6
    phi:
      beta: 10
      kumaraswamy: 2.25
      simplex: 1.5
      transformed_normal: {logit: 0.8, cauchit: 1, cloglog: 0.4}
  bathtub:
    location: 0.5
    boundary: 1e-6
    phi:
      beta: 1.5
      kumaraswamy: 0.5
      simplex: 8
      transformed_normal: {logit: 2.5, cauchit: 6, cloglog: 3}
  ramp:
    location: 1
    boundary: 1e-6
    phi:
      gamma: 1
      weibull: 1
      frechet: 2
      beta_prime: 1
      gompertz: 0.2
      transformed_normal: {log: 1, softplus: 2}
  heavy_tail:
    location: 10
    boundary: 1e-6
    phi:
      gamma: 10
      weibull: 4
      frechet: 5
      beta_prime: 20
      gompertz: 0.3
      transformed_normal: {log: 0.35, softplus: 4}
  thin_tail:
    location: 10
    boundary: 1e-6
    phi:
      gamma: 40
      weibull: 8
      frechet: 10
      beta_prime: 50
      gompertz: 0.6
      transformed_normal: {log: 0.15, softplus: 2}

overrides:
  - where: {link: [logit, cauchit, cloglog, probit, loglog]}
    set: {positive: 0.3}
  - where: {link: log}
    set: {z1_x: 0.6, z1_y: 0.8, z2_y: 0.5, x_z4: 0.5, y_z4: 1}
  - where: {link: softplus}
    set: {z1_x: 1.2, z1_y: 1.2, z2_y: 0.5, x_z4: 0.5, y_z4: 0.5}
  - {where: {link: log, shape: ramp}, set: {positive: 0.5}}
  - {where: {link: log, shape: heavy_tail}, set: {positive: 0.2}}
  - {where: {link: log, shape: thin_tail}, set: {positive: 0.1}}
  - {where: {link: softplus, shape: ramp}, set: {positive: 0.9}}
  - {where: {link: softplus, shape: heavy_tail}, set: {positive: 1.4}}
  - {where: {link: softplus, shape: thin_tail}, set: {positive: 0.8}}
