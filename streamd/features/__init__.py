"""Feature extractors: a few numbers from each spectrum, and the spectrum back from those."""

from typing import Protocol

import numpy as np

EXTRACTORS = {
    "aann": "streamd.features.graphs:GraphExtractor",
    "pca": "streamd.features.graphs:GraphExtractor",
    "hermite": "streamd.features.hermite:Hermite",
    "zones": "streamd.features.graphs:GraphExtractor",
    "fft": "streamd.features.graphs:GraphExtractor",
    "fft_real": "streamd.features.graphs:GraphExtractor",
    "recircular": "streamd.features.graphs:GraphExtractor",
    "dwt": "streamd.features.graphs:GraphExtractor",
    "peaks": "streamd.features.peaks:Peaks",
}


class Extractor(Protocol):
    """Built from a Part. A row's result depends on no other row, and a row that is not finite gives one that is not."""

    @property
    def size(self) -> int:
        """The number of features."""

    def encode(self, data: np.ndarray) -> np.ndarray:
        """Float32 (n, channels, samples) to a new float32 (n, size)."""

    def decode(self, features: np.ndarray) -> np.ndarray:
        """Float32 (n, size) to a new float32 (n, channels, samples), in the unit of what was encoded."""
