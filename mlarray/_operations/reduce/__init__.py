"""Reductions, norms and dot products, planned once for every device."""
