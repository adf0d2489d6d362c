"""Grading, the three miners and their kernels: the only user of numba."""
