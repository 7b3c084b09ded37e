// In a family's file, a Shape is a real or a vector, and shape_sum is real_sum or vector_sum.
// Overloading would do the same, but stanc does not inline overloaded functions.

real real_sum(real a, int n) { return n * a; }
real vector_sum(vector a, int n) { return sum(a); }

real real_dot(real a, vector x) { return a * sum(x); }
real vector_dot(vector a, vector x) { return dot_product(a, x); }

real real_squares(real a, vector x) { return a * dot_self(x); }
real vector_squares(vector a, vector x) { return dot_product(a, square(x)); }

vector real_times(real a, vector x) { return a * x; }
vector vector_times(vector a, vector x) { return a .* x; }

real real_product(real a, real b) { return a * b; }
vector vector_product(vector a, vector b) { return a .* b; }

// To combine with data, which a real would turn into one autodiff node for each row.
vector real_spread(real a, int n) { return rep_vector(a, n); }
vector vector_spread(vector a, int n) { return a; }

real real_part(real a, int first, int last) { return a; }
vector vector_part(vector a, int first, int last) { return a[first : last]; }
