"""The hot loops, compiled by numba. Each is compiled, or read from its cache, when its module is imported."""
