"""The estimator boundary: any data in, the caller's own type out."""
