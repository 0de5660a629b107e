"""What a model can make. Each product is a class, built from a Bundle, in a module of its own."""

from typing import NamedTuple, Protocol

import numpy as np

from streamd.pipeline.batch import Batch
from streamd.pipeline.options import Options

Arrays = dict[str, np.ndarray]


class Product(Protocol):
    def __call__(self, batch: Batch, options: Options) -> Arrays: ...


class Entry(NamedTuple):
    needs: str
    """The role of the part that a bundle must have."""
    maker: str
    """The class, which is imported only when the product is first asked for."""


PRODUCTS = {
    "features": Entry("extractor", "streamd.pipeline.products.features:Features"),
    "reconstruction": Entry("extractor", "streamd.pipeline.products.reconstruction:Reconstruction"),
    "field": Entry("field", "streamd.pipeline.products.field:Field"),
    "classes": Entry("classifier", "streamd.pipeline.products.classes:Classes"),
    "telemetry": Entry("extractor", "streamd.pipeline.products.telemetry:Telemetry"),
}
