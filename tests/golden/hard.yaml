# Few rows and a small arm, where the prior matters and a check of a few easy fits sees little.
replicates: 3
graph: {variables: {x: {distribution: bernoulli, p: 0.3}}}
data: {family: gamma, link: log, shape: heavy_tail, effect: -1, n: [14, 60]}
fit: {family: [gamma, normal], link: [log, identity], formula: y ~ x, prior: weak}
