"""The environment that numerical work is quickest in."""

# Our matrices are small: more threads only spin, and change the last digits of a result. NumPy's
# linear algebra reads these once, as it loads.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Otherwise glibc hands each temporary array back to the kernel, and faults it in again. A process
# reads these as it starts.
KEEP_MEMORY = dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), "30000000")


def keep_memory() -> None:
    """The same in a process that has started: glibc raises both limits once it frees a block."""
    bytes(30_000_000)
