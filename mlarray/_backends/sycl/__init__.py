"""SYCL devices: dpnp arrays in unified shared memory, on each device's default queue."""
