"""The device's memory, which is the host's, and what the driver knows of each address."""

import bisect
import ctypes
import mmap
from collections import deque

import numpy as np

from cuda_stand_in import streams

UNREGISTERED, PINNED, DEVICE, MANAGED = range(4)  # cudaMemoryType
CAPACITY = 8 << 30

POISON = 0x7B  # a huge number in every dtype, and no NaN, which a check might expect to find
_POISONED_BYTES = 1 << 27  # of each block, so that huge ones stay untouched
_ALIGNMENT, _TRACED_BYTES = 256, 1 << 16
_KEPT_BLOCKS, _KEPT_BYTES = 64, 1 << 28

_starts, _blocks, _freed = [], {}, deque()


def at(address, nbytes):
    return np.frombuffer((ctypes.c_char * nbytes).from_address(address), np.uint8)


def untraced(nbytes):
    """Return aligned bytes. Tests that measure the host's memory do not see large ones."""
    if nbytes >= _TRACED_BYTES:
        return np.frombuffer(mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE), np.uint8)
    raw = np.empty(nbytes + _ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % _ALIGNMENT :][:nbytes]


class Block:
    """Queued work holds `bytes`, so a use after the free reads poison and does not crash."""

    def __init__(self, bytes, kind, device):
        self.bytes, self.kind, self.device = bytes, kind, device
        self.start = bytes.ctypes.data
        self.end = self.start + bytes.size
        self.freed_on = None
        with streams.lock:
            _blocks[self.start] = self
            bisect.insort(_starts, self.start)

    def poison(self):
        if not streams.skipping:
            self.bytes[:_POISONED_BYTES] = POISON

    def forget(self):
        with streams.lock:
            _starts.remove(self.start)
            del _blocks[self.start]


def find(address):
    with streams.lock:
        place = bisect.bisect_right(_starts, address)
        block = _blocks[_starts[place - 1]] if place else None
    return block if block and address < block.end else None


def allocate(nbytes, kind, device, queue=None):
    """Return an address. As in a pool, a stream gets back at once the blocks that it freed."""
    if nbytes > CAPACITY:
        raise MemoryError(f"out_of_memory: the stand-in cannot allocate {nbytes} bytes")
    with streams.lock:
        streams.counts["allocations"] += 1
        for block in reversed(list(_freed)):
            if queue and block.freed_on is queue and block.bytes.size == nbytes:
                _freed.remove(block)
                return block.start
    block = Block(untraced(nbytes), kind, device)
    block.poison()
    return block.start


def free(address, queue=None):
    """Free in a stream's order, or else as cudaFree does, by waiting for the device."""
    with streams.lock:
        block = _blocks[address]
        if queue is None:
            streams.wait(streams.everything(block.device))
            block.poison()
        elif queue.capture is not None:
            return  # the graph keeps it
        else:
            queue.put(block.poison)
        block.freed_on = queue
        _freed.append(block)
        while (
            len(_freed) > _KEPT_BLOCKS or sum(b.end - b.start for b in list(_freed)) > _KEPT_BYTES
        ):
            _freed.popleft().forget()


def view(array):
    """Return a NumPy view of a CuPy array, which does not keep its allocation from being freed."""
    if not array.size:
        return np.empty(array.shape, array.dtype)
    address = array.data.ptr
    if (block := find(address)) is None:
        raise RuntimeError(f"cudaErrorIllegalAddress: the device cannot reach {address:#x}")
    return np.ndarray(array.shape, array.dtype, block.bytes, address - block.start, array.strides)
