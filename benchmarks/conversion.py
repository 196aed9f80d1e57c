"""Reordering and casting on the host."""

from functools import partial

import numpy as np
import torch
from harness import named, peak_bytes, race, seconds, values

import mlarray as ml

TORCH_DTYPES = {"float32": torch.float32, "float64": torch.float64}


def torch_copy(array, dtype, order):
    source = torch.from_numpy(array)
    source = source.permute(*reversed(range(array.ndim))) if order == "F" else source
    return lambda: torch.empty(source.shape, dtype=TORCH_DTYPES[dtype]).copy_(source)


def conversion(work, array, dtype, order, note=""):
    peers = {"NumPy": lambda: array.astype(dtype, order)}
    if dtype in TORCH_DTYPES and min(array.strides) > 0 and array.dtype.isnative:
        peers["torch"] = torch_copy(array, dtype, order)
    return race(work, lambda: ml.MLArray(array, dtype=dtype, order=order), note, **peers)


def reorder_large():
    """Reordering float64, 64 to 400 MB"""
    shapes = [(1_000_000, 32), (2_000_000, 4), (100_000, 300), (4096, 4096), (7000, 7000)]
    for shape in [*shapes, (1000, 20_000), (16, 1_000_000)]:
        for start, end in ("CF", "FC"):
            array = values(*shape).copy(start)
            for dtype in ("float32", "float64"):
                ours = partial(ml.MLArray, array, dtype=dtype, order=end)
                extra = peak_bytes(ours) - array.size * np.dtype(dtype).itemsize
                straight = partial(ml.MLArray, array, dtype=dtype, copy=True)
                ratio = np.divide(*seconds(ours, straight))
                note = f"{ratio:.1f}x a straight copy; {extra / 1e6:.1f} MB extra"
                yield conversion(
                    f"{named(shape)}, {start} to {end} {dtype}", array, dtype, end, note
                )


def reorder_small():
    """Reordering float64, 1 KB to 8 MB"""
    for shape in [
        (16, 8),
        (300, 30),
        (8, 8000),
        (380, 380),
        (40_000, 4),
        (10, 25_000),
        (1000, 1000),
    ]:
        array = values(*shape)
        for dtype in ("float32", "float64"):
            row = race(
                f"{named(shape)}, C to F {dtype}",
                lambda: ml.MLArray(array, dtype=dtype, order="F"),
                NumPy=lambda: array.astype(dtype, "F"),
            )
            yield row._replace(note=f"{(row.ours - row.theirs) * 1e6:+.1f} us")


def layouts():
    """Other layouts, to C order"""
    for shape, axes in [
        ((300, 250, 200), (2, 0, 1)),
        ((300, 250, 200), (2, 1, 0)),
        ((300, 250, 200), (1, 0, 2)),
        ((64, 224, 224, 3), (0, 3, 1, 2)),
        ((64, 3, 224, 224), (0, 2, 3, 1)),
        ((64, 64, 64, 64), (3, 2, 1, 0)),
        ((1_000_000, 3, 3), (0, 2, 1)),
    ]:
        array = values(*shape, dtype="float32").transpose(axes)
        yield conversion(f"{named(shape)} float32, axes {axes}", array, "float32", "C")
    base = values(2_000_000, 16)
    for name, array in {
        "every second row": base[::2],
        "every second column": base[:, ::2],
        "two columns of 16": base[:, :2],
        "reversed rows": base[::-1],
        "reversed columns": base[:, ::-1],
        "big-endian": base.astype(">f8"),
        "2 columns, from F": values(2, 8_000_000).T,
        "50,000 columns, from F": values(50_000, 400).T,
    }.items():
        yield conversion(f"{name}, to float32", array, "float32", "C")


def dtype_pairs():
    """Every dtype pair, 8,000,000 values; both check integers, NumPy by same_value casting"""
    rows = []
    dtypes = [np.dtype(code) for code in "?bhiqBHIQefdFD"]
    for source in dtypes:
        array = (values(8_000_000) > 50).astype(source)
        for target in dtypes:
            peer = array if target.kind == "c" else array.real
            casting = "same_value" if target.kind in "biu" else "unsafe"
            rows.append(
                race(
                    f"{source} to {target}",
                    lambda: ml.MLArray(array, dtype=target, copy=True),
                    NumPy=lambda: peer.astype(target, casting=casting),
                )
            )
    rows.sort(key=lambda row: row.speedup)
    losses = sum(row.speedup < 1 for row in rows)
    yield rows[-1]._replace(note="the best pair")
    yield rows[len(rows) // 2]._replace(note=f"the median; {losses} of {len(rows)} pairs lose")
    yield from (row._replace(note="among the worst") for row in rows[2::-1])


def scaling():
    """Ten times the input; the peer is ten calls on the smaller one"""
    small, large = values(500_000, 16), values(5_000_000, 16)
    convert = partial(ml.check_array, dtype="float32", order="F")
    memory = peak_bytes(lambda: convert(large)) / peak_bytes(lambda: convert(small))
    yield race(
        "check_array, 64 MB to 640 MB",
        lambda: convert(large),
        f"{memory:.1f}x the memory",
        mlarray=lambda: [convert(small) for _ in range(10)],
    )


SUITES = [reorder_large, reorder_small, layouts, dtype_pairs, scaling]
