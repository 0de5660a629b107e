"""What a run of numbers may be, other than a measurement."""

import numpy as np

FEWEST_SAMPLES = 8  # a shorter run says nothing about whether it is a trace or an axis


def is_monotonic(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(values) > 1 and bool(np.isfinite(values).all() and ((steps > 0).all() or (steps < 0).all()))


def is_even(values: np.ndarray) -> bool:
    """Whether nearly all values lie on a ramp, as no measurement does. A few mistakes do not hide an axis."""
    finite = values[np.isfinite(values)]
    if len(finite) < 4:
        return False
    lag = max(1, len(finite) // 50)  # over one step, rounding may matter
    steps = finite[lag:] - finite[:-lag]
    return bool(np.mean(np.abs(steps - np.median(steps)) < 0.05 * np.abs(np.median(steps))) > 0.9)


def is_axis(values: np.ndarray) -> bool:
    return is_monotonic(values) and (len(values) >= FEWEST_SAMPLES or is_even(values))


def is_count(values: np.ndarray) -> bool:
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
