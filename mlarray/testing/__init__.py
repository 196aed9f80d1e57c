"""Tools for testing code that is built on mlarray.

The Hypothesis strategies are in `mlarray.testing.strategies`, which needs the ``testing`` extra.
"""

from mlarray.testing._containers import Container, containers
from mlarray.testing._interchange import check_interchange
from mlarray.testing._layouts import LAYOUTS, lay_out

__all__ = ["LAYOUTS", "Container", "check_interchange", "containers", "lay_out"]
