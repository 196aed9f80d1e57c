"""Transfers, conversions and small calls on CUDA. `devices.cuda` runs them."""

import os
from unittest import mock

import cupy
import numpy as np
import pandas as pd
import torch
from gpu_harness import SHRINK, against, to_torch
from harness import named, race, values
from small_calls import small_calls_beside_cupy

import mlarray as ml


def copy_of(nbytes, host=None, up=True):
    """Return the limit: cudaMemcpyAsync on `nbytes`, within the device or with pinned `host`."""
    ends = [cupy.empty(nbytes, "u1"), host if host is not None else cupy.empty(nbytes, "u1")]
    target, source = [ml.MLArray(end, copy=False).ptr for end in ends[:: 1 if up else -1]]
    runtime = cupy.cuda.runtime
    return lambda: (runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, 0), ends)


def finite(result):
    return bool(cupy.isfinite(result).all())


def large_transfers():
    array = values((1 << 22) // SHRINK, 32)
    pinned = ml.zeros(array.shape, memory="pinned").to_output("numpy", copy=False)
    native, tensor, x = cupy.asarray(array), to_torch(array), ml.MLArray(array)
    up, down = [{"pinned memcpy": copy_of(array.nbytes, pinned, up)} for up in (True, False)]
    for peers in (up, {"CuPy": lambda: cupy.asarray(array), "torch": lambda: to_torch(array)}):
        yield against("upload 1 GiB", lambda: ml.MLArray(array), **peers)
    for peers in (up, {"CuPy": lambda: finite(cupy.asarray(array).astype("f4"))}):
        work = "upload 1 GiB as checked float32"
        yield against(work, lambda: ml.check_array(array, dtype="f4"), **peers)
    for peers in (down, {"CuPy": native.get, "torch": lambda: tensor.cpu()}):
        yield against("download 1 GiB", lambda: x.to_output("numpy"), **peers)
    rows = 2_000_000 // SHRINK
    frame = pd.DataFrame({n: values(rows, dtype="f8" if n % 4 else "i8") for n in range(32)})
    yield against(
        "a mixed frame of 2M x 32 as checked float32",
        lambda: ml.check_array(frame, dtype="f4", order="F"),
        CuPy=lambda: finite(cupy.asarray(frame.to_numpy("f4"))),
    )


def small_transfers():
    for kib in (4, 64, 1000, 4000, 16_000):
        array = values(kib * 256, dtype="f4")
        x, native, tensor = ml.MLArray(array), cupy.asarray(array), to_torch(array)
        peers = {"CuPy": lambda: cupy.asarray(array), "torch": lambda: to_torch(array)}
        yield against(f"upload {kib:,} KiB", lambda: ml.MLArray(array), **peers)
        peers = {"CuPy": native.get, "torch": lambda: tensor.cpu()}
        yield against(f"download {kib:,} KiB", lambda: x.to_output("numpy"), **peers)


def conversions():
    shapes = [(1 << 22, 32), (1_500_001, 90), (40_000_000, 3), (16_384, 8192), (11_111, 12_345)]
    for shape in [*shapes, (32, 1 << 22), (3, 40_000_000), (784, 200_001)]:
        shape = [length // SHRINK if length == max(shape) else length for length in shape]
        native = cupy.ones(shape)
        x, narrow = ml.MLArray(native), native.astype("f4")
        three_quarters = {"memcpy": copy_of(native.nbytes * 3 // 4)}
        for order in "FC":
            yield against(
                f"{named(shape)} float64 C to checked float32 {order}",
                lambda: ml.check_array(x, dtype="f4", order=order),
                **three_quarters,
            )
        for source in (native, narrow):
            x = ml.MLArray(source)
            cublas = {"cuBLAS": lambda: cupy.asfortranarray(source)}
            for peer in ({"memcpy": copy_of(source.nbytes)}, cublas):
                yield against(f"{named(shape)} {source.dtype} C to F", lambda: x.copy("F"), **peer)


def small_calls():
    for work, ours, theirs in small_calls_beside_cupy(torch.cuda.is_available()):
        row = against(work, ours, CuPy=theirs)
        yield row._replace(note=f"{(row.ours - row.theirs) * 1e6:+.1f} us")


def host_threads():
    for shape in [(1_024_000, 32), (6144, 6000), (51_200, 784), (4096, 8192), (20, 2_048_000)]:
        array = values(*[length // SHRINK if length == max(shape) else length for length in shape])
        tensor = torch.from_numpy(array)

        def on(threads):
            with mock.patch.dict(os.environ, MLARRAY_NUM_THREADS=str(threads)):
                return ml.check_array(array, dtype="f4", order="F", device="cpu")

        def unchecked():
            return torch.from_numpy(np.empty(array.shape, "f4", "F")).copy_(tensor)

        for peer in ({"torch, unchecked": unchecked}, {"8 threads": lambda: on(8)}):
            work = f"host, 16 threads: {named(shape)} to checked float32 F"
            yield race(work, lambda: on(16), **peer)


PARTS = [large_transfers, small_transfers, conversions, small_calls, host_threads]
