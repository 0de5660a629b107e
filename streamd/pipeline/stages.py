"""The steps that a model's products share."""

import pkgutil
from collections.abc import Callable

import numpy as np

from streamd.bundle import Bundle
from streamd.features import EXTRACTORS, Extractor


class Stages:
    def __init__(self, bundle: Bundle) -> None:
        parts = bundle.parts
        self.layout = bundle.layout
        self.preprocess: Callable[[np.ndarray], np.ndarray] = np.asarray
        self.preprocesses = "preprocessing" in parts
        if self.preprocesses:
            self.preprocess = pkgutil.resolve_name("streamd.spectra.preprocessing:Preprocessing")(
                parts["preprocessing"]
            )
        if "extractor" in parts:
            self.extractor: Extractor = parts["extractor"].build(EXTRACTORS)
