"""Transfers and conversions on a device. These suites run only when they are named."""

import numpy as np
import torch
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
    """CUDA, 1 GiB, beside CuPy and torch"""
    import cupy

    def against(work, ours, **peers):
        return race(work, ours, device="cuda:0", **peers)

    def finite(result):
        return bool(cupy.isfinite(result).all())

    array = values(1 << 22, 32)
    pinned = ml.zeros(array.shape, device="cuda:0", memory="pinned").to_output("numpy", copy=False)
    native, tensor = cupy.asarray(array), torch.from_numpy(array).cuda()
    x, narrow = ml.MLArray(native), {"dtype": "float32", "order": "F"}

    def upload(source):
        return lambda: ml.MLArray(source, device="cuda:0")

    peers = {"CuPy": lambda: cupy.asarray(array), "torch": torch.from_numpy(array).cuda}
    yield against("upload", upload(array), **peers)
    yield against("upload", upload(array), **{"ours, from pinned": upload(pinned)})
    yield against("download", lambda: x.to_output("numpy"), CuPy=native.get, torch=tensor.cpu)
    for peer, convert in {
        "CuPy, converting on the host": lambda: finite(cupy.asarray(array, **narrow)),
        "CuPy, uploading first": lambda: finite(cupy.asarray(array).astype(**narrow)),
    }.items():
        yield against(
            "host float64 C to device float32 F, checked",
            lambda: ml.check_array(array, device="cuda:0", **narrow),
            **{peer: convert},
        )
    work, same_bytes = "device C to F with cast and check", native[: len(native) * 3 // 4]
    for peer, convert in {
        "CuPy": lambda: finite(native.astype(**narrow)),
        "a plain copy of as many bytes": same_bytes.copy,
    }.items():
        yield against(work, lambda: ml.check_array(x, **narrow), **{peer: convert})
    yield against("device C to F", lambda: x.copy("F"), cuBLAS=lambda: cupy.asfortranarray(native))
    yield against("MLArray(cupy array)", lambda: ml.MLArray(native), **{"its view()": native.view})
    yield against(
        "MLArray.empty",
        lambda: ml.MLArray.empty((100, 10), np.float32, device="cuda:0"),
        CuPy=lambda: cupy.empty((100, 10), np.float32),
    )


SUITES = [sycl, cuda]
