"""CuPy's computing, with NumPy in place of its kernels.

Each call is first rehearsed: CuPy's own code runs with its kernels skipped. So signatures, errors,
views, allocations, and the dtype and layout of results are CuPy's. If it launched anything, NumPy's
function of the same name is queued to fill the results in.
"""

import inspect
import logging
import re
import warnings
from contextlib import contextmanager
from functools import partial, wraps
from importlib import import_module

import cuda.pathfinder
import cupy
import cupyx.scipy.special
import numpy as np
import scipy.special

from cuda_stand_in import driver, kernels, memory, streams
from cuda_stand_in.driver import thread
from cuda_stand_in.streams import counts

_RealUfunc, _RealArray = cupy.ufunc, cupy.ndarray.__base__
# These call back into the program, or reach the host, through other functions that are replaced.
_LEFT_ALONE = {
    *("apply_along_axis", "apply_over_axes", "fromfunction", "piecewise", "from_dlpack"),
    *("array_repr", "array_str", "array2string", "save", "savez", "savetxt", "savez_compressed"),
    *("item", "tolist", "tobytes", "tofile", "dump", "dumps", "view"),
}
OPERATOR = re.compile(
    r"__([ri]?(add|sub|mul|truediv|floordiv|mod|pow|matmul|divmod|lshift|rshift|and|or|xor)"
    r"|lt|le|eq|ne|gt|ge|neg|pos|abs|invert|copy|deepcopy)__"
)


def current_queue():
    return driver.queue_for_launch(cupy.cuda.get_current_stream().ptr)


def catch_up():
    """Run all that a kernel launched now would come after."""
    streams.run([current_queue().put()])


def _is_foreign(value):
    return hasattr(type(value), "__cuda_array_interface__") and not isinstance(value, _RealArray)


def to_numpy(value):
    """View what is on the device, and copy what is on the host, as of the call."""
    if isinstance(value, _RealArray):
        return memory.view(value)
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(to_numpy, value))
    if isinstance(value, dict):
        return {name: to_numpy(each) for name, each in value.items() if name != "blocking"}
    if hasattr(value, "__cuda_array_interface__") and not isinstance(value, type):
        return memory.view(cupy.asarray(value))
    return value


def to_cupy(value):
    if isinstance(value, (np.ndarray, np.generic)):
        array = cupy.ndarray(value.shape, value.dtype)
        current_queue().put(partial(np.copyto, memory.view(array), value.copy()))
        return array
    if isinstance(value, (list, tuple)):
        return getattr(value, "_make", type(value))(map(to_cupy, value))
    return value


def _leaves(value):
    if isinstance(value, (list, tuple)):
        return [leaf for each in value for leaf in _leaves(each)]
    return [value]


@contextmanager
def _quietly():
    with streams.lock, np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def _fill_in(targets, reference, args, kwargs):
    try:
        with _quietly():
            for target, value in zip(targets, _leaves(reference(*args, **kwargs))):
                if target is not None:
                    np.copyto(target, value, casting="unsafe")
    except ValueError as error:  # a kernel cannot raise, for a singular matrix or the like
        logging.getLogger(__name__).warning("%s leaves garbage: %s", reference, error)
        for target in targets:
            if target is not None:
                target[...] = np.full(target.itemsize, memory.POISON, np.uint8).view(target.dtype)[
                    0
                ]


def _compute_now(reference, args, kwargs):
    catch_up()
    on_host, named = to_numpy(args), to_numpy(kwargs)
    with _quietly():
        result = reference(*on_host, **named)
    if result is not None and result is named.get("out"):
        return kwargs["out"]
    return to_cupy(result)


def _emulate(real, reference, defers=False):
    """`defers` says that `real` hands a call with another library's array over to that library."""

    @wraps(real)
    def call(*args, **kwargs):
        if thread.rehearsal is not None or (defers and any(map(_is_foreign, args))):
            return real(*args, **kwargs)
        thread.rehearsal = 0
        try:
            try:
                result = real(*args, **kwargs)
            finally:
                launches, thread.rehearsal = thread.rehearsal, None
                counts["launches"] += launches
        except driver.ValuesNeeded:
            current_queue().put()
            cupy.cuda.get_current_stream().synchronize()
            return _compute_now(reference, args, kwargs)
        if launches and not streams.skipping:
            targets = [
                memory.view(each) if isinstance(each, _RealArray) else None
                for each in _leaves(result)
            ]
            work = partial(_fill_in, targets, reference, to_numpy(args), to_numpy(kwargs))
            current_queue().put(work)
        return result

    return call


def _unrehearsed(real, reference):
    """For work whose library does not load without a driver. The inputs are read at the call."""
    signature = inspect.signature(real)

    @wraps(real)
    def call(*args, **kwargs):
        signature.bind(*args, **kwargs)
        counts["launches"] += 1
        if any(isinstance(each, _RealArray) for each in (*args, *kwargs.values())):
            return _compute_now(reference, args, kwargs)
        return to_cupy(reference(*args, **kwargs))

    return call


def _wrapped(array, key):
    """Return an index whose integer arrays wrap around, as CuPy's do."""
    parts = [
        np.asarray(part) if isinstance(part, (list, tuple)) and len(part) else part
        for part in (key if isinstance(key, tuple) else (key,))
    ]
    kinds = [part.dtype.kind if isinstance(part, np.ndarray) else None for part in parts]
    widths = [
        np.ndim(part) if kind == "b" or type(part) is bool else int(part is not None)
        for part, kind in zip(parts, kinds)
    ]
    axis = 0
    for place, (part, kind, width) in enumerate(zip(parts, kinds, widths)):
        if kind in ("i", "u"):
            parts[place] = part.astype(np.int64) % max(array.shape[axis], 1)
        axis += array.ndim - sum(widths) + 1 if part is ... else width
    return tuple(parts)


def _getitem(array, key):
    return array[_wrapped(array, key)]


def _setitem(array, key, value):
    key = _wrapped(array, key)
    if not any(isinstance(part, np.ndarray) and part.dtype.kind == "i" for part in key):
        array[key] = value
        return
    # CuPy does not say which of two writes to one place wins. Here it is not NumPy's choice.
    places = np.arange(array.size).reshape(array.shape)[key]
    values = np.empty(places.shape, array.dtype)
    values[...] = value
    array.flat[places.ravel()[::-1]] = values.ravel()[::-1]


def _take(a, indices, axis=None, out=None):
    length = a.size if axis is None else a.shape[axis]
    return np.take(a, np.asarray(indices).astype(np.int64) % max(length, 1), axis, out)


def _take_along_axis(a, indices, axis=-1):
    length = a.size if axis is None else a.shape[axis]
    return np.take_along_axis(a, indices.astype(np.int64) % max(length, 1), axis)


def _argsort(a, axis=-1, *_, **__):
    return np.argsort(a, axis, kind="stable")


def _unless_float(ufunc, for_floats, for_integers=None):
    def compute(x, y, out=None, **options):
        result = np.asarray(ufunc(x, y, **options))
        if formula := for_floats if result.dtype.kind == "f" else for_integers:
            result[...] = formula(*[np.asarray(each, result.dtype) for each in (x, y)])
        return result

    return compute


def _power(x, y, out=None, **options):
    if np.result_type(x, y).kind != "i":
        return np.power(x, y, **options)
    return np.where(y < 0, 0, np.power(x, y * (y >= 0), **options))


def _delete(arr, indices, axis=None):
    if not isinstance(indices, slice) and np.asarray(indices).dtype != bool:
        indices = np.asarray(indices, int) % (arr.size if axis is None else arr.shape[axis])
    return np.delete(arr, indices, axis)


def _nan_search(search):
    def compute(a, axis=None, dtype=None, out=None, keepdims=False):
        missing = np.isnan(a)
        values = np.where(missing.all(axis, keepdims=True), False, a)
        return np.where(
            missing.all(axis, keepdims=keepdims), -1, search(values, axis, keepdims=keepdims)
        )

    return compute


# Where CuPy's kernels, as their source reads, answer otherwise than NumPy.
_DIFFERENT = {
    "take": _take,
    "take_along_axis": _take_along_axis,
    "argsort": _argsort,
    "delete": _delete,
    "extract": lambda condition, a: _take(a, np.flatnonzero(condition)),
    "floor_divide": _unless_float(np.floor_divide, lambda x, y: np.floor(x / y)),
    "remainder": _unless_float(np.remainder, lambda x, y: x - np.floor(x / y) * y),
    "fmod": _unless_float(np.fmod, None, lambda x, y: np.where(y, np.fmod(x / 1, y / 1), 0)),
    "power": _power,
    "nanargmax": _nan_search(np.nanargmax),
    "nanargmin": _nan_search(np.nanargmin),
}


class Ufunc:
    """Takes the place of ``cupy.ufunc``, whose methods cannot be replaced."""

    def __init__(self, real, reference):
        def at(array, key, *values):
            reference.at(array, _wrapped(array, key), *values)

        self._real, self._call = real, _emulate(real, reference)
        self.at = _emulate(real.at, at)
        for name in ("reduce", "accumulate", "reduceat", "outer"):
            setattr(self, name, _emulate(getattr(real, name), getattr(reference, name, None)))

    def __call__(self, *args, **kwargs):
        return self._call(*args, **kwargs)

    def __getattr__(self, name):
        return getattr(self._real, name)


def _replace_functions(module, counterpart, replace):
    for name, real in list(vars(module).items()):
        if name.startswith("_") or name in _LEFT_ALONE or name not in dir(counterpart):
            continue
        reference = _DIFFERENT.get(name) or getattr(counterpart, name)
        if isinstance(real, _RealUfunc):
            setattr(module, name, Ufunc(real, reference))
        elif callable(real) and not isinstance(real, type) and real is not reference:
            setattr(module, name, replace(real, reference))


def _get(self, stream=None, order="C", out=None, blocking=True):
    """Reorder first, since the real method would do so with a kernel."""
    if out is not None:
        order = "C" if out.flags.c_contiguous else "F"
    elif order.upper() == "A":
        order = "F" if self.flags.f_contiguous else "C"
    if not (self.flags.f_contiguous if order.upper() == "F" else self.flags.c_contiguous):
        with self.device:
            self = self.copy(order)
    return _RealArray.get(self, stream, order, out, blocking)


def _replace_methods():
    for name in vars(_RealArray).keys() & vars(np.ndarray).keys() - _LEFT_ALONE:
        real = getattr(_RealArray, name)
        is_operator = bool(OPERATOR.fullmatch(name))
        if is_operator or (callable(real) and not name.startswith("_")):
            reference = _DIFFERENT.get(name) or getattr(np.ndarray, name)
            setattr(cupy.ndarray, name, _emulate(real, reference, defers=is_operator))
    for name in ("real", "imag"):
        real, reference = getattr(_RealArray, name), getattr(np.ndarray, name)
        accessors = (
            _emulate(real.__get__, reference.__get__),
            _emulate(real.__set__, reference.__set__),
        )
        setattr(cupy.ndarray, name, property(*accessors))
    cupy.ndarray.__getitem__ = _emulate(_RealArray.__getitem__, _getitem)
    cupy.ndarray.__setitem__ = _emulate(_RealArray.__setitem__, _setitem)
    cupy.ndarray.get = _get


def _replace_random_state():
    def seed(self, seed=None, method=None):
        self.numpy = np.random.RandomState(np.random.MT19937(seed))

    def draw(name, signature, *args, **kwargs):
        state, *args = args
        dtype = kwargs.pop("dtype", None)
        if "dtype" in signature and len(args) == signature.index("dtype"):
            dtype = args.pop()
        if name == "randint":
            return np.asarray(state.numpy.randint(*args, **kwargs, dtype=dtype or int))
        values = getattr(state.numpy, name)(*args, **kwargs)
        return None if values is None else np.asarray(values, dtype)

    real = cupy.random.RandomState
    for name in vars(real).keys() & vars(np.random.RandomState).keys():
        if not name.startswith("_"):
            method = getattr(real, name)
            reference = partial(draw, name, list(inspect.signature(method).parameters))
            setattr(real, name, _unrehearsed(method, reference))
    real.__init__ = real.seed = seed


class RawKernel:
    def __init__(self, code, name, options=()):
        self._arguments = code, name, tuple(each for each in options if each.startswith("-D"))

    def __call__(self, grid, block, args, *, shared_mem=0, stream=None):
        if thread.rehearsal is not None:  # one of CuPy's own, as for a product of integers
            thread.rehearsal += 1
            return
        kernel = kernels.kernel(*self._arguments)
        counts["launches"] += 1
        counts[kernel.name] += 1
        if streams.skipping:
            return
        packed = [
            kernels.pointer_to(_pointee(each))
            if isinstance(each, (_RealArray, cupy.cuda.MemoryPointer))
            else kernels.by_value(each)
            for each in args
        ]
        queue = driver.queue_for_launch((stream or cupy.cuda.get_current_stream()).ptr)
        queue.put(kernel.bind(grid, block, packed))


def _pointee(value):
    pointer = value.data if isinstance(value, _RealArray) else value
    if getattr(value, "size", 1):
        return memory.view(cupy.ndarray((), np.uint8, pointer))
    return memory.at(pointer.ptr or 1, 0)


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=None):
        self._code, self._options, self._names = code, options, name_expressions or ()

    def get_function(self, name):
        if name not in self._names and 'extern "C"' not in self._code:
            raise RuntimeError(f"CUDA_ERROR_NOT_FOUND: {name} is not among the name expressions")
        return RawKernel(self._code, name, self._options)


def _in_place_of(name):
    if "version" in name.lower():
        return lambda *_: 13000
    if re.fullmatch(r"x\w+_bufferSize", name):  # on the device, and on the host
        return lambda *_: (0, 0)
    if name.startswith(("create", "destroy", "set")):  # handles and descriptors
        return lambda *_: 0
    return driver.skip_kernel


def _skip_compiled_code():
    cuda.pathfinder.find_nvidia_header_directory = lambda name: "."
    cupy.cuda.compiler._compile_module_with_cache = lambda *_, **__: cupy.cuda.Module()
    libraries = [f"cupy_backends.cuda.libs.{name}" for name in ("cublas", "cusolver", "cusparse")]
    for module in map(import_module, [*libraries, "cupy.cuda.thrust"]):
        for name, value in list(vars(module).items()):
            if inspect.isroutine(value) and not name.startswith("__"):
                setattr(module, name, _in_place_of(name))


def install():
    def emulate(real, reference):
        return _emulate(real, reference, defers=hasattr(_RealArray, real.__name__))

    _skip_compiled_code()
    _replace_functions(cupy, np, emulate)
    _replace_functions(cupy.linalg, np.linalg, emulate)
    _replace_functions(cupyx.scipy.special, scipy.special, emulate)
    _replace_functions(cupy.fft, np.fft, _unrehearsed)
    for name in ("eig", "eigvals"):
        real = getattr(cupy.linalg, name).__wrapped__
        setattr(cupy.linalg, name, _unrehearsed(real, getattr(np.linalg, name)))
    _replace_methods()
    _replace_random_state()
    cupy.ufunc, cupy.RawKernel, cupy.RawModule = Ufunc, RawKernel, RawModule
