"""Layers, written once for JAX and for export."""

from collections.abc import Sequence
from itertools import pairwise

import jax
import numpy as np

from streamd.training.onnx_export import Array, Tensor

Dense = tuple[Array, Array]
"""A matrix and a bias."""


def stack(rng: np.random.Generator, widths: Sequence[int], last_gain: float = 1) -> list[Dense]:
    """New layers from each width to the next. With a `last_gain` of 0 their output starts at zero."""
    layers = [(rng.normal(0, a**-0.5, (a, b)).astype(np.float32), np.zeros(b, np.float32)) for a, b in pairwise(widths)]
    return [*layers[:-1], (layers[-1][0] * np.float32(last_gain), layers[-1][1])]


def dense(layer: Dense, x: Array) -> Array:
    return x @ layer[0] + layer[1]


def silu(x: Array) -> Array:
    return x * x.graph.op("Sigmoid", x) if isinstance(x, Tensor) else jax.nn.silu(x)


def residual(layers: Sequence[Dense], x: Array) -> Array:
    """SiLU layers of one width, each after the first adding to what it is given, then a linear one."""
    x = silu(dense(layers[0], x))
    for layer in layers[1:-1]:
        x = x + silu(dense(layer, x))
    return dense(layers[-1], x)


def tanh_layers(layers: Sequence[Dense], x: Array) -> Array:
    """tanh layers, then a linear one."""
    for layer in layers[:-1]:
        x = x.__array_namespace__().tanh(dense(layer, x))
    return dense(layers[-1], x)
