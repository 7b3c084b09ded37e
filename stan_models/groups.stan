// The M group effects, one term's column after another, and then the log density of each.
//
// e is each effect's distance from its mode, in sds, under a normal stand-in for the likelihood.
// That is the non-centred form where a group says little or the sd is 0, and the centred one where
// it says much. The sums of one entry, and the products with 0, keep stanc on its quick vectors.
vector group_effects(vector e, vector spread, vector scores, data vector information,
                     data array[] int edges, data array[] int earlier, data vector cross,
                     data array[] int cross_columns, data array[] int cross_starts) {
  int M = rows(e);
  vector[M] standard = 0 * e;
  vector[2 * M] found = rep_vector(0 * sum(spread), 2 * M);
  int at = 1;
  for (c in 1 : size(earlier)) {
    int first = edges[c] + 1;
    int last = edges[c + 1];
    real scale = exp(sum(spread[at : at]));
    vector[last - first + 1] slope = scores[first : last];
    if (c > 1) {
      for (k in 1 : earlier[c]) {
        int other = c - earlier[c] + k - 1;
        real half = sum(spread[at + k : at + k]) / 2;
        found[first : last] = found[first : last]
                              + scale * tanh(half) * standard[edges[other] + 1 : edges[other + 1]];
        scale /= cosh(half);
      }
      vector[M] taken = csr_matrix_times_vector(M, M, cross, cross_columns, cross_starts, found[1 : M]);
      slope = slope - taken[first : last];
    }
    at += 1 + earlier[c];
    vector[last - first + 1] precision = 1 + square(scale) * (0 * slope + information[first : last]);
    vector[last - first + 1] own = e[first : last] ./ sqrt(precision) + scale * (slope ./ precision);
    standard[first : last] = own;
    found[first : last] = found[first : last] + scale * own;
    found[M + first : M + last] = -0.5 * (log(precision) + square(own));
  }
  return found;
}
