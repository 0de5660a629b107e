"""The members that the default classifier blends. Each scores the classes, (n, classes), from one view."""

import numpy as np

from streamd.classifiers.convolutions import counts
from streamd.inference import Graph
from streamd.part import Part

MEMBERS = {
    "templates": "streamd.classifiers.templates:Templates",
    "ridge": "streamd.classifiers.members:Ridge",
    "convolutions": "streamd.classifiers.members:Convolutions",
}


class Ridge:
    """Ridge regression, linear or with a Gaussian kernel."""

    def __init__(self, part: Part) -> None:
        self._scores = Graph(part.graphs["scores"])

    def __call__(self, view: np.ndarray) -> np.ndarray:
        return self._scores(view)


class Convolutions:
    """Linear ridge regression on the counts of `streamd.classifiers.convolutions`."""

    def __init__(self, part: Part) -> None:
        self._scores = Graph(part.graphs["scores"])
        self._filters = part.tables["dilations"], part.tables["levels"], part.settings["zones"]

    def __call__(self, view: np.ndarray) -> np.ndarray:
        return self._scores(counts(view, *self._filters))
