"""Estimates noise from the spectra themselves."""

import numpy as np


def estimate_noise(data: np.ndarray) -> np.ndarray:
    """One standard deviation for each row and channel: (n, channels, samples) to positive float32 (n, channels, 1)."""
    rough = np.abs(np.diff(np.nan_to_num(data, posinf=0, neginf=0), 2))
    sigma = np.median(rough, axis=-1, keepdims=True) / (0.6745 * np.sqrt(6))
    return np.maximum(sigma, 1e-30).astype(np.float32)
