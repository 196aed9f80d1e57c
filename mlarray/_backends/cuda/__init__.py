"""CUDA devices: CuPy arrays in RMM's memory, on CuPy's current stream."""
