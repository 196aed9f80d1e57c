"""`Buffer` and `MLArray`: a thin shell over a View."""
