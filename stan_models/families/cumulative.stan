// y is the position of a row's level, and `trials` the number of levels. The last two terms mark
// the rows that have a threshold below them, and those that have one above.
array[] vector cumulative_terms(vector y, vector trials) {
  return {y, y + 1, fmin(y - 1, 1), fmin(trials - y, 1)};
}

// Row k + 1 sums the gaps from the middle threshold to the kth. The outer rows are never used.
matrix gap_sums(int gaps) {
  matrix[gaps + 3, gaps] signs;
  for (k in 0 : gaps + 2) {
    for (gap in 1 : gaps) {
      signs[k + 1, gap] = (gap < k) - (gap <= gaps %/% 2);
    }
  }
  return signs;
}

real cumulative_log_likelihood(data array[] vector terms, vector eta, vector gaps, int link) {
  vector[rows(gaps) + 3] cuts = rep_vector(0, rows(gaps) + 3);
  if (rows(gaps) > 0) cuts = gap_sums(rows(gaps)) * gaps;
  vector[rows(eta)] lower_edge = cuts[to_int(to_array_1d(terms[1]))] - eta;
  vector[rows(eta)] upper_edge = cuts[to_int(to_array_1d(terms[2]))] - eta;
  vector[rows(eta)] below = unit_mu(lower_edge, link);
  vector[rows(eta)] to_here = unit_mu(upper_edge, link);
  vector[rows(eta)] above = terms[3] .* unit_rest(lower_edge, below, link) + (1 - terms[3]);
  vector[rows(eta)] beyond = terms[4] .* unit_rest(upper_edge, to_here, link);
  // The difference of the two CDFs, in a form that cancels in neither tail.
  return sum(log((terms[4] .* to_here + (1 - terms[4])) .* above - terms[3] .* below .* beyond));
}
