"""Special functions, quadrature and Newton's method: arrays in, arrays out."""
