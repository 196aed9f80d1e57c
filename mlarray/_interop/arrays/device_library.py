"""What is common to the libraries whose arrays live only on a device."""

from typing import Any

from mlarray._backends.base import Backend, asynchronous
from mlarray._core.device import backend_of
from mlarray._interop.library import READ_ONLY, Library, OutputLabels
from mlarray._interop.protocols import interfaces
from mlarray._memory.view import View


def share_default_stream(view: View) -> None:
    """Note that a library will use `view` on CUDA's default stream, whichever is current."""
    view.share(asynchronous(view.backend).default_stream)


class DeviceLibrary(Library):
    device_kind: str
    needs_device = True

    def place(self, backend: Backend) -> Backend:
        return backend if backend.device.kind == self.device_kind else backend_of(self.device_kind)

    def copy_reason(self, view: View) -> str:
        return READ_ONLY if view.readonly else ""

    def write(self, view: View, labels: OutputLabels) -> Any:
        return interfaces.lend(view)
