"""Sparse matrices made of MLArrays. SciPy and cupyx do the computing."""
