"""The kernel of the support-vector machines and of adaptation."""

import numpy as np

from streamd.training.onnx_export import Array


def gaussian_kernel(x: Array, centres: np.ndarray, gamma: float) -> Array:
    """exp(-gamma |x - centre|²), as (n, centres)."""
    xp = x.__array_namespace__()
    squares = xp.sum(x * x, axis=1, keepdims=True) * gamma
    return xp.exp(x @ (2 * gamma * centres.T) - gamma * (centres**2).sum(axis=1) - squares)
