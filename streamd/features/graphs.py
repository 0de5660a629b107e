"""The extractors that are nothing but two ONNX graphs: the networks and the linear maps."""

from streamd.inference import Graph
from streamd.part import Part


class GraphExtractor:
    def __init__(self, part: Part) -> None:
        self.encode = Graph(part.graphs["encoder"])
        self.decode = Graph(part.graphs["decoder"])
        (self.size,) = self.encode.output_shape
