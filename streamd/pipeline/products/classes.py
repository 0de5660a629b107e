"""The `classes` product."""

import numpy as np

from streamd.bundle import Bundle
from streamd.classifiers import CLASSIFIERS, Classifier
from streamd.pipeline.batch import Batch
from streamd.pipeline.options import Options
from streamd.pipeline.products import Arrays


class Classes:
    """`labels` names the classes, in the order of `index`. A flagged row has index -1 and an empty label."""

    def __init__(self, bundle: Bundle) -> None:
        part = bundle.parts["classifier"]
        self.labels: tuple[str, ...] = tuple(part.settings["labels"])
        self.classifier: Classifier = part.build(CLASSIFIERS)
        self._texts = np.array([*self.labels, ""])

    def __call__(self, batch: Batch, options: Options) -> Arrays:
        with np.errstate(all="ignore"):
            probabilities, known = self.classifier(batch)
        good = batch.flags == 0
        index = np.where(good, probabilities.argmax(axis=1), -1).astype(np.int32)
        return {
            "label": self._texts[index],
            "index": index,
            "probability": batch.blank(probabilities.max(axis=1).astype(np.float32)),
            "known": known & good,
            "flags": batch.flags,
        }
