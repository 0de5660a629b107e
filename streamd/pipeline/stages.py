"""The steps that a model's products share."""

import pkgutil
from collections.abc import Callable, Mapping

import numpy as np

from streamd.features import EXTRACTORS, Extractor
from streamd.part import Part
from streamd.spectra.layout import Layout


class Stages:
    """Without a bundle's `parts`, a Batch only checks spectra and puts them on the layout."""

    def __init__(self, layout: Layout, parts: Mapping[str, Part] = {}) -> None:
        self.layout = layout
        self.preprocess: Callable[[np.ndarray], np.ndarray] = np.asarray
        self.preprocesses = "preprocessing" in parts
        if self.preprocesses:
            self.preprocess = pkgutil.resolve_name("streamd.spectra.preprocessing:Preprocessing")(
                parts["preprocessing"]
            )
        if "extractor" in parts:
            self.extractor: Extractor = parts["extractor"].build(EXTRACTORS)
