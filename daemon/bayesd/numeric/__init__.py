"""Arrays, columns of repeated values, and the compiler of the hot loops."""
