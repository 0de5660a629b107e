"""Finds the rows that no product can be made from."""

import numpy as np

from streamd.jit import kernel
from streamd.pipeline.flags import Flag

_NOT_FINITE, _NO_SIGNAL = int(Flag.NOT_FINITE), int(Flag.NO_SIGNAL)


@kernel
def screen(data: np.ndarray, needs_light: bool) -> np.ndarray:
    """Flags for float32 (n, channels, samples). Where light is needed, the first channel must vary and be positive."""
    n, channels, samples = data.shape
    flags = np.zeros(n, np.uint8)
    values = data.reshape(n, channels * samples)
    for row in range(n):
        total = light = np.float32(0)
        varies = False
        for i in range(channels * samples):
            total += values[row, i]
        for i in range(samples):
            light += values[row, i]
        for i in range(samples if needs_light else channels * samples):
            if values[row, i] != values[row, 0]:
                varies = True
                break
        if not np.isfinite(total):
            flags[row] = _NOT_FINITE
        elif not varies or (needs_light and light <= 0):
            flags[row] = _NO_SIGNAL
    return flags
