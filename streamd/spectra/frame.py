"""What an instrument or a file delivers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, slots=True)
class Frame:
    """Some spectra, one a row, and what is known about them. A model checks a Frame when it takes one.

    data: (n, channels, samples), or (n, samples) for one channel. Stokes channels are I, Q, U, V.
    axis: (samples,) wavelengths in Å, or migration. Left out, the data lie on the model's own axis.
    noise: one standard deviation in the data's unit, broadcast against `data`.
    names: a name for each row.
    meta: `scan`, `slit`, `slits`, `x`, `y`, `scale` and `date` place a frame on a map; other keys pass through.
    features: (n, features), in place of `data`, for the products that can be made from those alone.
    labels: the class of each row, for training.
    groups: the replicate group of each row, which cross-validation keeps in one fold.
    header: the FITS header that came with the data, as text.
    """

    data: np.ndarray | None = None
    axis: np.ndarray | None = None
    noise: np.ndarray | float | None = None
    names: np.ndarray | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    features: np.ndarray | None = None
    labels: np.ndarray | None = None
    groups: np.ndarray | None = None
    header: str | None = field(default=None, repr=False)
