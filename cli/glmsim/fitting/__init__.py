"""One model fitted to one table, and its measures. Studies and `check` share this."""
