"""The array libraries, and Python's own objects."""
