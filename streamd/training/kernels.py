"""What the regressions on features share."""

import numpy as np

from streamd.training.onnx_export import Array


def standardiser(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the gain that gives unit variance."""
    spread = features.std(axis=0)
    return features.mean(axis=0), 1 / np.maximum(spread, 1e-4 * spread.max() + 1e-30)


def gaussian_kernel(x: Array, centres: np.ndarray, gamma: float) -> Array:
    """exp(-gamma |x - centre|²), as (n, centres)."""
    xp = x.__array_namespace__()
    squares = xp.sum(x * x, axis=1, keepdims=True) * gamma
    return xp.exp(x @ (2 * gamma * centres.T) - gamma * (centres**2).sum(axis=1) - squares)
