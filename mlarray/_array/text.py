"""Printing an array. Of a large device array, only the corners are downloaded."""

from typing import Any

import numpy as np

from mlarray._convert.engine import execute
from mlarray._memory.view import View, host_view

_PREFIX = "MLArray("


def values_text(view: View, **options: Any) -> str:
    if view.backend.is_host:
        return np.array2string(view.array, **options)
    settings, array = np.get_printoptions(), view.array
    edge, summarised = settings["edgeitems"], array.size > settings["threshold"]
    # Along a long axis, fetch both ends as a 2 x (edge + 1) block; the spare items print as "...".
    shape, strides, shown = [], [], []
    for length, step in zip(array.shape, array.strides):
        long = summarised and length > 2 * edge + 2
        shape += [2, edge + 1] if long else [length]
        strides += [(length - edge - 1) * step, step] if long else [step]
        shown.append(2 * edge + 2 if long else length)
    corners = np.empty(shape, array.dtype)
    execute(host_view(corners), view.restride(tuple(shape), array.dtype, tuple(strides)), 0)
    return np.array2string(corners.reshape(shown), threshold=0 if summarised else None, **options)


def describe(view: View, order: str | None) -> str:
    array = view.array
    layout = f"order='{order}'" if order else f"strides={array.strides}"
    facts = f"shape={array.shape}, dtype={array.dtype}, {layout}, device='{view.backend.device}'"
    if view.readonly:
        facts += ", readonly=True"
    values = values_text(view, separator=", ", prefix=_PREFIX)
    gap = "\n" + " " * len(_PREFIX) if len(values) > 24 or "\n" in values else " "
    return f"{_PREFIX}{values},{gap}{facts})"
