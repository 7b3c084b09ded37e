"""Our matrices are small: more threads only spin, and change the last digits of a result."""

# NumPy's linear algebra reads these once, as it loads.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
