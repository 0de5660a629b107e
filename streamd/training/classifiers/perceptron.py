"""The three-layer perceptron with 40 hidden units (Ososkov and Baranov, section 4)."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from streamd.training.classifiers.lessons import Network
from streamd.training.onnx_export import Array

_HIDDEN = 40
_STEPS = 80
_PENALTY = 0.3
_NEVER = -30  # the logit of a class with no example


def fit(features: np.ndarray, classes: np.ndarray, count: int) -> Network:
    """The paper descends the squared error. L-BFGS on the cross-entropy takes far fewer steps, and gives logits."""
    mean, spread = features.mean(axis=0), features.std(axis=0, dtype=float)
    # Features may come in different units, but the faintest hold little besides noise, and are not scaled up.
    scale = (1 / np.maximum(spread, spread.mean() or 1)).astype(np.float32)
    present = np.unique(classes)
    network = MLPClassifier(_HIDDEN, "tanh", solver="lbfgs", alpha=_PENALTY, max_iter=_STEPS, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early is part of the regularisation
        warnings.filterwarnings("ignore", "The number of unique classes")
        network.fit((features - mean) * scale, classes)
    (first, second), (first_bias, second_bias) = network.coefs_, network.intercepts_
    weights, bias = np.zeros((_HIDDEN, count), np.float32), np.full(count, _NEVER, np.float32)
    bias[present] = 0
    outputs = present[-network.n_outputs_ :]  # of two classes, only the second has one
    weights[:, outputs], bias[outputs] = second, second_bias

    def scores(x: Array) -> Array:
        return x.__array_namespace__().tanh(((x - mean) * scale) @ first + first_bias) @ weights + bias

    return Network(scores, {})
