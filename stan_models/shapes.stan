// In a family's file, a Shape is a real or a vector, and shape_sum is real_sum or vector_sum.
// Overloading would do the same, but stanc does not inline overloaded functions.

real real_sum(real a, int n) { return n * a; }
real vector_sum(vector a, int n) { return sum(a); }

real real_dot(real a, vector x) { return a * sum(x); }
real vector_dot(vector a, vector x) { return dot_product(a, x); }

real real_squares(real a, vector x) { return a * dot_self(x); }
real vector_squares(vector a, vector x) { return dot_product(a, square(x)); }

vector real_times(real a, vector x) { return rep_vector(a, rows(x)) .* x; }
vector vector_times(vector a, vector x) { return a .* x; }

real real_product(real a, real b) { return a * b; }
vector vector_product(vector a, vector b) { return a .* b; }

// To combine with data, which a real would turn into one autodiff node for each row.
vector real_spread(real a, int n) { return rep_vector(a, n); }
vector vector_spread(vector a, int n) { return a; }

real real_part(real a, int first, int last) { return a; }
vector vector_part(vector a, int first, int last) { return a[first : last]; }

// Counts; then, from the top, their distinct values above 0, how often each occurs, and a 1 for each.
array[] vector tallied(vector counts) {
  array[4] vector[rows(counts)] found = rep_array(zeros_vector(rows(counts)), 4);
  int kinds = 0;
  for (value in sort_asc(counts)) {
    if (value > 0) {
      kinds += kinds == 0 || value > found[2, kinds];
      found[2 : 4, kinds] = {value, found[3, kinds] + 1, 1};
    }
  }
  found[1] = counts;
  return found;
}

// The sum of lgamma(a + count) - lgamma(a), over counts that were tallied.
real real_log_rising(real a, data array[] vector tally) {
  int kinds = to_int(sum(tally[4]));
  return dot_product(tally[3, 1 : kinds], lgamma(rep_vector(a, kinds) + tally[2, 1 : kinds]) - lgamma(a));
}
real vector_log_rising(vector a, data array[] vector tally) { return sum(lgamma(a + tally[1]) - lgamma(a)); }
