"""Starting dpnp's compiled extensions, so that threads may then call them.

Each extension makes a C++ static when it first converts an argument, and releases the GIL halfway.
A second thread then waits for the static while it holds the GIL, and neither ever continues.
"""

import sys
import threading
from contextlib import suppress
from types import BuiltinFunctionType, ModuleType

import dpctl
from dpctl.utils import SequentialOrderManager

_ARRAY_PARAMETER = ": dpnp::tensor::usm_ndarray"
_one_thread = threading.Lock()  # unlike the static's guard, this is waited for without the GIL


def start_extensions(queue: dpctl.SyclQueue) -> None:
    with _one_thread:
        SequentialOrderManager[queue].add_event_pair(dpctl.SyclEvent(), dpctl.SyclEvent())
        for name, module in sys.modules.copy().items():
            if name.startswith("dpnp.") and name.endswith("_impl"):
                _offer_wrong_arguments(module, queue)


def _offer_wrong_arguments(module: ModuleType, queue: dpctl.SyclQueue) -> None:
    """Have an extension look for an array in vain. A real call would compile a kernel."""
    # Arguments are converted in order, so this must suit the one before the first array.
    descriptor = getattr(module, "Complex64Descriptor", None)
    argument = descriptor(1) if descriptor else queue
    for function in vars(module).values():
        if isinstance(function, BuiltinFunctionType):
            for signature in (function.__doc__ or "").splitlines():
                if _ARRAY_PARAMETER in signature:
                    with suppress(TypeError):
                        function(*[argument] * signature.count(": "))
