"""cupyx's sparse matrices. Their own code runs until it needs a kernel; then SciPy answers."""

import inspect
from functools import wraps

import cupy
import cupyx.scipy.sparse
import numpy as np
import scipy.sparse

from cuda_stand_in.driver import NoCounterpart
from cuda_stand_in.library import OPERATOR, catch_up, to_cupy, to_numpy

_PARTS = {"csr": ("indices", "indptr"), "csc": ("indices", "indptr"), "coo": ("row", "col")}
_IN_PLACE = ("sum_duplicates", "sort_indices", "eliminate_zeros")
_FLAGS = ("has_canonical_format", "has_sorted_indices")


def _class_name(matrix):
    is_array = isinstance(matrix, getattr(cupyx.scipy.sparse, "sparray", ()))
    return "array" if is_array else "matrix"


def _to_scipy(value):
    if not cupyx.scipy.sparse.issparse(value):
        return to_numpy(value)
    data, *index = [
        to_numpy(getattr(value, part)).copy() for part in ("data", *_PARTS[value.format])
    ]
    parts = (data, tuple(index)) if value.format == "coo" else (data, *index)
    return getattr(scipy.sparse, f"{value.format}_{_class_name(value)}")(parts, value.shape)


def _with_scipy(real, name):
    @wraps(real)
    def call(self, *args, **kwargs):
        try:
            return real(self, *args, **kwargs)
        except NoCounterpart:
            catch_up()
        matrix = _to_scipy(self)
        if name in _FLAGS:
            return bool(getattr(matrix, name))
        result = getattr(matrix, name)(*map(_to_scipy, args), **to_numpy(kwargs))
        if name in _IN_PLACE:
            _write_back(self, matrix, name)
        if scipy.sparse.issparse(result):
            return getattr(cupyx.scipy.sparse, f"{result.format}_{_class_name(self)}")(result)
        return to_cupy(np.asarray(result) if isinstance(result, np.matrix) else result)

    return call


def _write_back(target, matrix, name):
    for part in ("data", *_PARTS[target.format]):
        old = getattr(target, part)
        new = to_cupy(getattr(matrix, part).astype(old.dtype))
        if name == "sort_indices":  # cuSPARSE sorts in place
            old[...] = new
        else:
            setattr(target, part, new)
    if name != "eliminate_zeros":
        setattr(target, _FLAGS[name == "sort_indices"], True)


def install():
    for format in _PARTS:
        counterpart = getattr(scipy.sparse, f"{format}_matrix")
        for kind in ("matrix", "array"):  # the second came with CuPy 14.3
            if (cls := getattr(cupyx.scipy.sparse, f"{format}_{kind}", None)) is None:
                continue
            for name in set(dir(cls)) & set(dir(counterpart)):
                real = inspect.getattr_static(cls, name)
                is_public = name[0] != "_" or name == "__getitem__" or OPERATOR.fullmatch(name)
                if name in _FLAGS and isinstance(real, property):
                    setattr(cls, name, real.getter(_with_scipy(real.fget, name)))
                elif is_public and inspect.isfunction(real):
                    setattr(cls, name, _with_scipy(real, name))
            if format != "coo":
                cls._convert_dense = _compress


def _compress(self, dense):
    matrix = getattr(scipy.sparse, f"{self.format}_matrix")(cupy.asnumpy(dense))
    return to_cupy((matrix.data, matrix.indices, matrix.indptr))
