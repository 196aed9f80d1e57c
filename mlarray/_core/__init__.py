"""Plain values: devices, dtypes, layouts and the rules that data must obey."""
