"""Speeds, by CPU time, which other work on the machine barely disturbs."""

import time
from collections.abc import Callable


def cpu_seconds(call: Callable[[], object], patience: float = 0.3) -> float:
    """The least that one call took, over all threads, in about `patience` seconds of calls after a first."""
    call()
    least, end = float("inf"), time.process_time() + patience
    while (start := time.process_time()) < end:
        call()
        least = min(least, time.process_time() - start)
    return least
