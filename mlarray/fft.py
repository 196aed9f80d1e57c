"""The Array API's Fourier transforms."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from numpy.typing import DTypeLike

from mlarray._array.array import MLArray
from mlarray._core.device import DeviceLike
from mlarray._namespace.creation import generate
from mlarray._namespace.delegation import delegated

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

Norm: TypeAlias = Literal["backward", "ortho", "forward"]


@delegated("fft.fft")
def fft(x: MLArray, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> MLArray:
    """Return the discrete Fourier transform along an axis."""


@delegated("fft.ifft")
def ifft(
    x: MLArray, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> MLArray:
    """Invert `fft`."""


@delegated("fft.rfft")
def rfft(
    x: MLArray, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> MLArray:
    """Return the non-negative frequencies of real data's transform."""


@delegated("fft.irfft")
def irfft(
    x: MLArray, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> MLArray:
    """Invert `rfft`."""


@delegated("fft.hfft")
def hfft(
    x: MLArray, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> MLArray:
    """Return the real transform of data with Hermitian symmetry."""


@delegated("fft.ihfft")
def ihfft(
    x: MLArray, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> MLArray:
    """Invert `hfft`."""


@delegated("fft.fftn")
def fftn(
    x: MLArray,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
) -> MLArray:
    """Return the transform along several axes."""


@delegated("fft.ifftn")
def ifftn(
    x: MLArray,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
) -> MLArray:
    """Invert `fftn`."""


@delegated("fft.rfftn")
def rfftn(
    x: MLArray,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
) -> MLArray:
    """Return the transform of real data along several axes."""


@delegated("fft.irfftn")
def irfftn(
    x: MLArray,
    /,
    *,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
) -> MLArray:
    """Invert `rfftn`."""


@delegated("fft.fftshift")
def fftshift(x: MLArray, /, *, axes: int | Sequence[int] | None = None) -> MLArray:
    """Move the zero frequency to the centre."""


@delegated("fft.ifftshift")
def ifftshift(x: MLArray, /, *, axes: int | Sequence[int] | None = None) -> MLArray:
    """Invert `fftshift`."""


def fftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> MLArray:
    """Return the frequencies of `fft` for `n` samples that are `d` apart."""
    return MLArray(generate("fft.fftfreq", device, "device", None, n, d=d), dtype=dtype)


def rfftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> MLArray:
    """Return the frequencies of `rfft` for `n` samples that are `d` apart."""
    return MLArray(generate("fft.rfftfreq", device, "device", None, n, d=d), dtype=dtype)
