"""The shape and axis of a model's input, and how other spectra are put on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from streamd.errors import InputError
from streamd.spectra.resample import Resampler, resampler


@dataclass(frozen=True)
class Layout:
    """What a model takes.

    axis: the position of each sample, ascending. A model without one stretches a Frame of any length to fit.
    masked: the samples that the model never looks at, such as those under telluric lines.
    light: where the first channel is an intensity, whether the model takes it in any unit, its first feature then
        being the brightness, or only normalised to the continuum.
    noise: each channel's usual noise over the continuum, for spectra with too few samples to tell their own.
    """

    channels: int
    samples: int
    axis: tuple[float, ...] | None = None
    masked: tuple[int, ...] = ()
    light: Literal["any unit", "normalised"] | None = None
    noise: tuple[float, ...] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a row as users see it, which has no axis for a lone channel."""
        return (self.samples,) if self.channels == 1 else (self.channels, self.samples)

    @property
    def scale_free(self) -> bool:
        return self.light == "any unit"

    @cached_property
    def positions(self) -> np.ndarray:
        """The axis as an array; from 0 to 1 where there is none."""
        return np.linspace(0, 1, self.samples) if self.axis is None else np.array(self.axis)

    @cached_property
    def used(self) -> np.ndarray:
        """(samples,), false where masked."""
        return ~np.isin(np.arange(self.samples), self.masked)

    @cached_property
    def stand_ins(self) -> np.ndarray:
        """(samples,), the index of the nearest sample that is not masked."""
        used = np.flatnonzero(self.used)
        return used[np.interp(np.arange(self.samples), used, np.arange(len(used))).round().astype(int)]

    def rows(self, data: np.ndarray, any_length: bool = False) -> np.ndarray:
        """A view of `data` as (n, channels, samples), if that is what it holds."""
        rows = data[:, None] if data.ndim == 2 and self.channels == 1 else data
        if rows.ndim != 3 or rows.shape[1] != self.channels or not (any_length or rows.shape[2] == self.samples):
            expected = ", ".join(map(str, ("n", *self.shape)))
            hint = "; for another grid, pass a Frame with its axis" if data.shape[1:-1] == self.shape[:-1] else ""
            raise InputError(f"data has shape {data.shape}, but the model takes ({expected}){hint}")
        return rows

    def resampler(self, axis: np.ndarray | None, samples: int) -> Resampler | None:
        """What moves spectra from `axis` to this one, or None where they lie on it already."""
        if axis is not None and axis.shape != (samples,):
            raise InputError(f"axis has shape {axis.shape}, but the data have {samples} samples")
        if axis is not None and self.axis is not None:
            return resampler(axis, self.positions)
        if axis is not None and samples > 1 and axis[0] != axis[-1]:
            return resampler((axis - axis.min()) / np.ptp(axis), self.positions)
        return None if samples == self.samples else resampler(np.linspace(0, 1, samples), self.positions)
