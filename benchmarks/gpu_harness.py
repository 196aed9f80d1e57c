"""What the CUDA benchmarks share.

They can be rehearsed without a GPU, on small data: ``python benchmarks/run.py --stand-in``.
"""

import sys

import torch
from harness import race

SHRINK = 1024 if "cuda_stand_in" in sys.modules else 1
"""What the longest axis of large data is divided by."""


def against(work, ours, **peers):
    return race(work, ours, device="cuda:0", **peers)


def to_torch(array):
    """Return a NumPy array as a tensor on the GPU, or in a rehearsal on the host."""
    return torch.from_numpy(array).to("cuda" if SHRINK == 1 else "cpu")
