"""Transfers and conversions on a device. These suites run only when they are named."""

from harness import race, values

import mlarray as ml


def sycl():
    """SYCL, 4,096 x 4,096, beside dpnp"""
    ml.Device("sycl:0").synchronize()
    import dpnp

    def against(work, ours, peer):
        return race(work, ours, device="sycl:0", dpnp=peer)

    wide = values(4096, 4096)
    array = wide.astype("float32")
    x, native = ml.MLArray(array, device="sycl:0"), dpnp.asarray(array)
    yield against("upload", lambda: ml.MLArray(array, device="sycl:0"), lambda: dpnp.asarray(array))
    yield against("download", lambda: x.to_output("numpy"), native.asnumpy)
    yield against("C to F on the device", lambda: x.copy("F"), lambda: dpnp.asfortranarray(native))
    yield against(
        "host float64 C to device float32 F",
        lambda: ml.MLArray(wide, dtype="float32", order="F", device="sycl:0"),
        lambda: dpnp.asarray(wide, dtype="float32", order="F"),
    )
    small, small_native = x[0, :10], native[0, :10]
    yield against("x + x, 10 values", lambda: small + small, lambda: small_native + small_native)


def cuda():
    """CUDA, beside CuPy, torch and the limits of the hardware"""
    import gpu_estimators
    import gpu_moving
    import gpu_reducing
    import gpu_selecting

    with ml.using_device("cuda:0"):
        for module in (gpu_moving, gpu_reducing, gpu_selecting, gpu_estimators):
            for part in module.PARTS:
                yield from part()


SUITES = [sycl, cuda]
