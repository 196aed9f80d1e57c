"""The functions that may run on a device, and the guards that make them answer as NumPy does."""
