"""What the linear extractors share."""

import numpy as np

from streamd.part import Part
from streamd.training.onnx_export import Array, export


def linear_extractor(
    kind: str, analysis: np.ndarray, synthesis: np.ndarray, example: np.ndarray, mean: np.ndarray | None = None
) -> Part:
    """features = (x - mean) @ analysis and x = features @ synthesis + mean, for rows flattened over channels.

    `example` is a few (n, channels, samples) spectra on which the export is checked.
    """

    def encode(x: Array) -> Array:
        features = x.__array_namespace__().reshape(x, (-1, len(analysis))) @ analysis
        return features if mean is None else features - mean @ analysis

    def decode(features: Array) -> Array:
        x = features @ synthesis if mean is None else features @ synthesis + mean
        return features.__array_namespace__().reshape(x, (-1, *example.shape[1:]))

    return Part(kind, graphs={"encoder": export(encode, example), "decoder": export(decode, encode(example))})


def principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` orthonormal directions that hold most of the rows' power, as (width, count)."""
    rows = rows.astype(np.float64)
    if len(rows) < rows.shape[1]:
        return np.linalg.svd(rows, full_matrices=False)[2][:count].T
    return np.linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :count]
