"""A Kohonen map (Ososkov and Baranov, section 6): a square of nodes, in which like traces fall on near nodes.

The map is formed without the labels. Each node then takes the classes of the examples that fall on and around it.
"""

import numpy as np

from streamd.training.classifiers.lessons import Network
from streamd.training.linear import principal_axes
from streamd.training.onnx_export import Array, softmax

_EPOCHS = 30
_LAST_RADIUS = 0.35  # nodes
_NODES_A_CLASS = 8


def fit(features: np.ndarray, classes: np.ndarray, count: int) -> Network:
    """The table `hits` is (side, side, classes): how many examples of each class fall on each node."""
    mean = features.mean(axis=0)
    scale = np.float32(1 / (np.linalg.norm(features.std(axis=0, dtype=float)) or 1))
    rows = (features - mean) * scale
    side = int(np.ceil(np.sqrt(max(5 * np.sqrt(len(rows)), _NODES_A_CLASS * count))))  # Vesanto's rule, or more
    places = np.indices((side, side), np.float32).reshape(2, -1).T
    nodes = _organise(rows, places, side)
    winners, hits = _closeness(rows, nodes).argmax(axis=1), np.zeros((len(nodes), count), np.float32)
    np.add.at(hits, (winners, classes), 1)
    shares = _neighbourhood(places, _LAST_RADIUS) @ hits
    shares /= shares.sum(axis=1, keepdims=True)
    blur = np.float32(np.mean(np.sum((rows - nodes[winners]) ** 2, axis=1)) / 8 + 1e-3)

    def scores(x: Array) -> Array:
        return x.__array_namespace__().log(softmax(_closeness((x - mean) * scale, nodes) / blur) @ shares + 1e-6)

    return Network(scores, {"hits": hits.reshape(side, side, count).astype(np.int32)})


def _organise(rows: np.ndarray, places: np.ndarray, side: int) -> np.ndarray:
    """The batch rule, from a sheet in the plane of the first two principal components, with a shrinking radius."""
    plane = np.resize(principal_axes(rows, 2).T, (2, rows.shape[1])).astype(np.float32)
    nodes = (places / (side - 1) - 0.5) * 4 * (rows @ plane.T).std(axis=0) @ plane
    for radius in np.geomspace(side / 4, _LAST_RADIUS, _EPOCHS).tolist():
        pulls = _neighbourhood(places, radius)[:, _closeness(rows, nodes).argmax(axis=1)]
        nodes = pulls @ rows / pulls.sum(axis=1, keepdims=True)
    return nodes


def _closeness(rows: Array, nodes: np.ndarray) -> Array:
    """Minus half the squared distance, but for a term that is the same for every node."""
    return rows @ nodes.T - np.vecdot(nodes, nodes) / 2


def _neighbourhood(places: np.ndarray, radius: float) -> np.ndarray:
    """Never zero, so that a node far from every example still has a mean."""
    return np.exp(np.maximum(-0.5 * np.sum((places[:, None] - places) ** 2, axis=2) / radius**2, -40))
