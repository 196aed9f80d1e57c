"""Tensors that refuse edits. torch has no read-only flag, so a subclass watches every call."""

from functools import cache
from typing import Any

import numpy as np

from mlarray._interop.library import imported


def locked_copy(tensor: Any) -> Any:
    """Return a copy of a dense or sparse tensor that raises when it, or a view of it, is edited."""
    with imported("torch").inference_mode(False):  # whose tensors do not count their edits
        return _lock(tensor.clone())


def is_locked(tensor: object) -> bool:
    return isinstance(tensor, _locked_type())


def _lock(plain: Any) -> Any:
    locked = imported("torch").Tensor._make_subclass(_locked_type(), plain)
    locked.plain = plain
    return locked


@cache
def _locked_type() -> type:
    methods = {"__torch_function__": classmethod(_call), "__deepcopy__": _deep_copy}
    return type("LockedTensor", (imported("torch").Tensor,), {"__module__": __name__, **methods})


def _deep_copy(locked: Any, memo: object) -> Any:
    return locked.plain.clone()


def _call(cls: type, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """Call `function` on the plain tensors, and lock whatever it returns of their memory."""
    watched = []

    def unlock(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(unlock, value))
        if isinstance(value, cls):
            watched.append(value := value.plain)  # type: ignore[attr-defined]
        return value

    def lock_views(result: Any) -> Any:
        if type(result) in (list, tuple):
            return type(result)(map(lock_views, result))
        if isinstance(result, np.ndarray) and result.base is not None:
            result.flags.writeable = False
        is_tensor = isinstance(result, imported("torch").Tensor)
        return _lock(result) if is_tensor and _block(result) in blocks else result

    args, kwargs = unlock(args), {key: unlock(value) for key, value in (kwargs or {}).items()}
    if getattr(function, "__name__", "") == "__dlpack__" and args[0].is_cpu:
        # NumPy marks its export as read-only, which torch cannot.
        return lock_views(args[0].numpy()).__dlpack__(**kwargs | {"stream": None})
    blocks, versions = list(map(_block, watched)), [tensor._version for tensor in watched]
    result = function(*args, **kwargs)
    if (blocks, versions) != (list(map(_block, watched)), [tensor._version for tensor in watched]):
        raise RuntimeError(
            "This tensor is a copy of a fitted attribute, so an in-place edit would not reach the "
            "model. Edit a clone(), and assign it to the attribute."
        )
    return lock_views(result)


def _block(tensor: Any) -> int:
    """Return the address of the memory that holds a tensor's values."""
    if str(tensor.layout) != "torch.strided":
        tensor = tensor._values() if tensor.is_sparse else tensor.values()
    return int(tensor.untyped_storage().data_ptr())
