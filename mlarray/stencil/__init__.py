"""Linear stencils on MLArrays, compiled for the device that holds them.

Examples
--------
>>> import mlarray as ml
>>> from mlarray import stencil
>>> u = stencil.field(ml.asarray([0.0, 1.0, 4.0, 9.0]))
>>> stencil.Kernel(u[-1] - 2 * u[0] + u[1])().tolist()
[0.0, 2.0, 2.0, 0.0]
"""

from mlarray.stencil._expression import Expression, Field, field
from mlarray.stencil._kernel import Kernel
from mlarray.stencil._padding import padded

__all__ = ["Expression", "Field", "Kernel", "field", "padded"]
