"""Classes of profile that nobody labelled: clusters in feature space."""

import numpy as np

from streamd.classifiers import Rows, Verdict
from streamd.inference import Graph
from streamd.part import Part


class Clusters:
    """A row is known if its features reconstruct it, which a flare, a cosmic ray or a fault does not allow.

    The part's table `centres` holds the features of each class's mean profile.
    """

    def __init__(self, part: Part) -> None:
        self._probabilities, self._worst_chi2 = Graph(part.graphs["probabilities"]), part.settings["worst_chi2"]

    def __call__(self, rows: Rows) -> Verdict:
        return Verdict(self._probabilities(rows.features), np.asarray(rows.chi2 <= self._worst_chi2))
