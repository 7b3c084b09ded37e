name: "trial"
seed: 1
replicates: 3

table:
  file: "trial.csv"
  formula: "cost ~ age + arm + site"
  treatment: "arm"
  truths:
    - family: gamma
      link: log
      location: 322.79093
      phi: 3.79275
      coefficients:
        "age": 0.00949535
        "arm[T.control]": -0.458336
        "site[T.north]": 0.125597
        "site[T.west]": 0.413891
    - family: weibull
      link: log
      location: 322.81349
      phi: 2.13397
      coefficients:
        "age": 0.0112431
        "arm[T.control]": -0.454807
        "site[T.north]": 0.145857
        "site[T.west]": 0.408706

data:
  effect: [zero, estimated]
  n: [40, 80]

fit:
  family: [gamma, weibull, normal]
  link: [log, identity]
  formula: "cost ~ age + arm + site"

exclude:
  - {fit_family: normal, fit_link: log}

sampler:
  engine: fast
