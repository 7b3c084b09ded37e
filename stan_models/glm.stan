// The program's template. glmsim fills in the families that a study needs, and data pick one.
//
// The sampler moves in z, in which the posterior is close to standard normal. Every predictor is
// an affine image of it, and glmsim maps the draws back. Densities leave out terms in y alone.
functions {
{{ functions }}
  array[] vector terms_of(vector y, vector trials, int variant) {
    {%- for variant in variants %}
    if (variant == {{ variant.code }}) return {{ variant }}_terms(y, trials);
    {%- endfor %}
    fatal_error("this program was compiled without the family");
  }
}
data {
  int variant;
  int link;
  int<lower=1> count;  // observations
  int<lower=1> N;  // rows of eta: fewer than count for a linear model
  int<lower=0> inside;  // rows after these are at an atom of the range
  vector[N] y;
  vector[N] trials;

  // v is z, and then the B coefficients that the prior keeps positive.
  // Each pair below gives centre + slope * v, with the slope by column.
  int<lower=1> D;
  int<lower=0> B;
  vector[B] bounded_centre;
  vector[B * D] bounded_slope;
  vector[N] eta_centre;
  vector[N * (D + B)] eta_slope;
  int<lower=0> U;  // the other parameters on their links' scales: one entry each, or N
  vector[U] u_centre;
  vector[U * (D + B)] u_slope;

  // Group effects: C columns, each with an effect for every group. groups.stan has the rest.
  int<lower=0> C;
  array[C + 1] int edges;
  array[C] int earlier;  // how many columns before it a column is correlated with
  array[2] int sizes;
  vector[sizes[1]] design;  // these two are sparse: rows by effects, and effects by effects
  array[sizes[1]] int design_columns;
  array[(C > 0) * N + 1] int design_starts;
  vector[sizes[2]] cross;
  array[sizes[2]] int cross_columns;
  array[edges[C + 1] + 1] int cross_starts;
  vector[C + sum(earlier)] spread_centre;
  vector[(C + sum(earlier)) * (D + B)] spread_slope;
  vector[edges[C + 1]] score_centre;
  vector[edges[C + 1] * (D + B)] score_slope;
  vector[edges[C + 1]] information;
  int writes_effects;

  // The prior: P standard normals, a linear term, and T terms with densities of their own.
  int<lower=0> P;
  vector[P] normal_centre;
  vector[P * (D + B)] normal_slope;
  vector[D + B] tilt;
  int<lower=0> T;
  vector[T] term_centre;
  vector[T * (D + B)] term_slope;
  array[T] int term_link;
  array[T] int term_kernel;
  vector[3 * T] term_arguments;

  // A chain past this plane, or this far from z = 0, has run away and will not return.
  vector[D] escape_slope;
  real escape_at;
  real escape_distance;
}
transformed data {
  array[size(terms_of(y, trials, variant))] vector[N] terms = terms_of(y, trials, variant);
  matrix[B, D] bounded_matrix = to_matrix(bounded_slope, B, D);
  matrix[N, D + B] eta_matrix = to_matrix(eta_slope, N, D + B);
  matrix[U, D + B] u_matrix = to_matrix(u_slope, U, D + B);
  matrix[P, D + B] normal_matrix = to_matrix(normal_slope, P, D + B);
  vector[D + B] prior_slope = tilt - normal_matrix' * normal_centre;
  matrix[D + B, D + B] prior_bend = 0.5 * normal_matrix' * normal_matrix;
  matrix[T, D + B] term_matrix = to_matrix(term_slope, T, D + B);
  int M = edges[C + 1];
  matrix[C + sum(earlier), D + B] spread_matrix = to_matrix(spread_slope, C + sum(earlier), D + B);
  matrix[M, D + B] score_matrix = to_matrix(score_slope, M, D + B);
}
parameters {
  vector[D] z;
  vector[M] e;
}
model {
  vector[D + B] v;
  if (B > 0) {
    v = rep_vector(z[1], D + B);
    v[1 : D] = z;
    v[D + 1 : D + B] = exp(bounded_centre + bounded_matrix * z);
  } else {
    v = z;
  }
  vector[N] eta = eta_centre + eta_matrix * v;
  if (C > 0) {
    vector[2 * M] found = group_effects(e, spread_centre + spread_matrix * v, score_centre + score_matrix * v,
                                        information, edges, earlier, cross, cross_columns, cross_starts);
    eta = eta + csr_matrix_times_vector(N, M, design, design_columns, design_starts, found[1 : M]);
    target += sum(found[M + 1 : 2 * M]);
  }
  real log_likelihood;
  {% for variant in variants %}
  {{ "else " if not loop.first }}if (variant == {{ variant.code }}) { {{ variant.statements() }} }
  {%- endfor %}

  if (P > 0) {
    target += log_likelihood + dot_product(v, prior_slope - prior_bend * v);
  } else {
    target += log_likelihood + dot_product(tilt, v);
  }
  for (t in 1 : T) {
    real at = term_centre[t] + dot_product(term_matrix[t]', v);
    target += prior_term(at, term_link[t], term_kernel[t], term_arguments[3 * t - 2 : 3 * t]);
  }
}
generated quantities {
  vector[M * writes_effects] effects;
  if (writes_effects) {
    vector[D + B] v = z[1] + zeros_vector(D + B);
    v[1 : D] = z;
    if (B > 0) v[D + 1 : D + B] = exp(bounded_centre + bounded_matrix * z);
    effects = group_effects(e, spread_centre + spread_matrix * v, score_centre + score_matrix * v,
                            information, edges, earlier, cross, cross_columns, cross_starts)[1 : M];
  }
  if (dot_product(escape_slope, z) > escape_at || norm2(z) > escape_distance) {
    fatal_error("runaway posterior");
  }
}
