"""Has glibc's allocator keep freed memory from frame to frame, but not for ever. Other allocators are left alone."""

import ctypes
import time

import numpy as np

_TRIM_SECONDS = 10.0
_trim = getattr(ctypes.CDLL(None), "malloc_trim", int)


class Heap:
    def __init__(self) -> None:
        # glibc keeps freed memory up to twice the largest block that it has ever unmapped. Left at twice a frame,
        # most frames land on fresh pages, whose faults cost more than all the rest of their handling.
        np.empty(16 << 20, np.uint8)
        self._trimmed = time.monotonic()

    def tend(self) -> None:
        """Now and then, give back the holes that frames of many sizes leave, or resident memory creeps up for hours."""
        if time.monotonic() - self._trimmed > _TRIM_SECONDS:
            self._trimmed = time.monotonic()
            _trim(0)
