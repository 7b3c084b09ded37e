"""From results to performance measures, each with its Monte Carlo error."""
