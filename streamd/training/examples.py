"""What every trainer learns from."""

from dataclasses import dataclass

import numpy as np

from streamd.spectra.layout import Layout


@dataclass(frozen=True)
class Examples:
    """Finite, prepared spectra, simulated or observed.

    data: float32 (n, channels, samples).
    noise: one standard deviation, (n, channels, 1).
    clean: the same spectra without noise, where a simulator knows them.
    """

    layout: Layout
    data: np.ndarray
    noise: np.ndarray
    clean: np.ndarray | None = None

    def only(self, rows: np.ndarray) -> "Examples":
        return Examples(
            self.layout, self.data[rows], self.noise[rows], None if self.clean is None else self.clean[rows]
        )
