"""What the dashboard remembers of each stream. The daemon writes here, and browsers pull from here."""

import time
from collections.abc import Mapping
from typing import Any

from streamd.pipeline.model import Model
from streamd.pipeline.products import Arrays
from streamd.spectra.frame import Frame


class Board:
    def __init__(self) -> None:
        self.seen: dict[str, float] = {}

    def observe(
        self, stream: str, frame: Frame, results: dict[str, Arrays], model: Model, options: Mapping[str, Any] = {}
    ) -> None:
        """Note a frame and what `model` made of it with `options`. Its arrays must not change afterwards."""
        self.seen[stream] = time.monotonic()
