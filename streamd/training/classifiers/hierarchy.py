"""A hierarchy of perceptrons (Ososkov and Baranov, section 6): one picks a group of close classes, and the group's
own decides within it.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward

from streamd.training.classifiers import perceptron
from streamd.training.classifiers.lessons import Network
from streamd.training.onnx_export import Array, softmax

_GROUP = 4  # classes, on average; the paper's perceptron is at its best with five or fewer


def fit(features: np.ndarray, classes: np.ndarray, count: int) -> Network:
    """A class's probability is its group's times its own within the group. The table `groups` gives each its group."""
    group_of = _groups(features, classes, count)
    groups = np.unique(group_of[classes])
    top = perceptron.fit(features, group_of[classes], count)
    insides = [group_of[classes] == group for group in groups]
    experts = [perceptron.fit(features[inside], classes[inside], count) for inside in insides]

    def scores(x: Array) -> Array:
        xp = x.__array_namespace__()
        within = sum(
            softmax(it.scores(x)) * np.float32(group_of == group) for it, group in zip(experts, groups, strict=True)
        )
        return xp.log(xp.take(softmax(top.scores(x)), group_of, axis=1) * within + 1e-12)

    return Network(scores, {"groups": group_of})


def _groups(features: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """(count,), by Ward's clustering of the classes' mean features."""
    present, group_of = np.unique(classes), np.zeros(count, np.int64)
    if len(present) > 2:
        means = np.array([features[classes == each].mean(axis=0) for each in present])
        group_of[present] = fcluster(ward(means), max(round(len(present) / _GROUP), 2), "maxclust") - 1
    return group_of
