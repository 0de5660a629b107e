"""A Frame on its way through a model. It is checked here, once, and the kernels trust it."""

import copy
from functools import cached_property

import numpy as np

from streamd.errors import InputError
from streamd.pipeline.flags import Flag
from streamd.pipeline.screening import LIMITS, screen
from streamd.pipeline.stages import Stages
from streamd.spectra.frame import Frame
from streamd.spectra.noise import FEWEST_SAMPLES, estimate_noise


def real_array(name: str, values: object) -> np.ndarray:
    """`values` as an array of real numbers, in which what was masked is NaN."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array") from error
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} has dtype {array.dtype}, but must hold real numbers")
    mask = getattr(values, "mask", None)
    return np.where(mask, np.nan, array) if isinstance(mask, np.ndarray) else array


class Batch:
    """What the products ask of a Frame, each computed at most once, and only if asked for.

    Spectra are float32 (n, channels, samples) on the model's axis. Nobody writes to them: they may be the caller's.
    """

    def __init__(self, frame: Frame, stages: Stages) -> None:
        self.frame, self.stages, layout = frame, stages, stages.layout
        if frame.data is None:
            given = self._given_features()
            self.flags = np.where(np.isfinite(given).all(axis=1), 0, Flag.NOT_FINITE).astype(np.uint8)
            if layout.scale_free:
                self.flags[given[:, 0] <= 0] = Flag.NO_SIGNAL
            self.features = self.blank(given)
            return
        axis = None if frame.axis is None else real_array("axis", frame.axis)
        self._rows = layout.rows(real_array("data", frame.data), any_length=axis is not None or layout.axis is None)
        self._resample = layout.resampler(axis, self._rows.shape[2])
        self.flags = screen(self.seen, *LIMITS[layout.light])
        if frame.noise is not None:
            usable = (self._given_noise > 0) & np.isfinite(self._given_noise)
            if usable.size and not usable.any():
                raise InputError(f"noise must be positive and finite, but is {self._given_noise.flat[0]}")
            self.flags |= ~usable.all(axis=(1, 2)) * np.uint8(Flag.NOT_FINITE)

    def __len__(self) -> int:
        return len(self.flags)

    def __getitem__(self, rows: slice) -> "Batch":
        """Some of the rows, with what is known of them so far, for one thread to work on."""
        part = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and len(value) == len(self):
                setattr(part, name, value[rows])
        return part

    @property
    def has_spectra(self) -> bool:
        return self.frame.data is not None

    @property
    def original(self) -> np.ndarray:
        """(n, channels, samples) with the caller's dtype and axis."""
        if not self.has_spectra:
            raise InputError("the frame holds features alone, but this product or method needs the spectra")
        return self._rows

    @cached_property
    def data(self) -> np.ndarray:
        rows = self.original
        if self._resample is not None:
            return self._resample(rows)
        return np.ascontiguousarray(rows, np.float32)

    @cached_property
    def seen(self) -> np.ndarray:
        """The data with each masked sample, which may hold anything, replaced by its nearest unmasked one."""
        layout = self.stages.layout
        return np.take(self.data, layout.stand_ins, axis=2) if layout.masked else self.data

    @cached_property
    def prepared(self) -> np.ndarray:
        """What the extractor and the classifier see: masked, then preprocessed."""
        return self.stages.preprocess(self.seen)

    @cached_property
    def original_noise(self) -> np.ndarray:
        """One standard deviation of `original`, as given or estimated: (n or 1, channels or 1, samples or 1)."""
        layout, rows = self.stages.layout, self.original
        if self.frame.noise is not None:
            return self._given_noise
        if layout.noise is not None and rows.shape[2] < FEWEST_SAMPLES:
            level = np.abs(np.nan_to_num(self.seen[:, :1], posinf=0, neginf=0)).mean(axis=2, keepdims=True)
            return np.maximum(level * np.float32(layout.noise)[:, None], 1e-30)
        if self._resample is not None:
            return estimate_noise(np.ascontiguousarray(rows, np.float32))
        return estimate_noise(np.compress(layout.used, self.data, axis=2) if layout.masked else self.data)

    @cached_property
    def noise(self) -> np.ndarray:
        """That of `data`: float32 (n, channels, samples or 1)."""
        sigma = self.original_noise if self._resample is None else self._resample.noise(self.original_noise)
        return np.array(np.broadcast_to(sigma, (*self._rows.shape[:2], sigma.shape[2])), np.float32, order="C")

    @cached_property
    def features(self) -> np.ndarray:
        """(n, features); NaN in flagged rows."""
        return self.blank(self.stages.extractor.encode(self.prepared))

    @cached_property
    def reconstruction(self) -> np.ndarray:
        return self.stages.extractor.decode(self.features)

    @cached_property
    def chi2(self) -> np.ndarray:
        """(n,), the reconstruction's mean squared error in variances, over unmasked samples.

        NaN without spectra, and where preprocessing has taken them out of the unit of their noise.
        """
        if not self.has_spectra or self.stages.preprocesses:
            return np.full(len(self), np.nan, np.float32)
        with np.errstate(all="ignore"):
            misfit = (self.prepared - self.reconstruction) / self.noise
            if self.stages.layout.masked:
                misfit = misfit[..., self.stages.layout.used]
            return np.einsum("ncs,ncs->n", misfit, misfit) / np.float32(misfit.shape[1] * misfit.shape[2])

    def blank(self, values: np.ndarray) -> np.ndarray:
        """`values`, a new float array with n rows, with NaN written over the flagged ones."""
        if np.count_nonzero(self.flags):
            values[self.flags != 0] = np.nan
        return values

    @cached_property
    def _given_noise(self) -> np.ndarray:
        """(n or 1, channels or 1, samples or 1), on the frame's axis."""
        sigma, shape = real_array("noise", self.frame.noise), np.shape(self.frame.data)  # type: ignore[arg-type]
        if sigma.ndim > len(shape) or any(
            a not in (1, b) for a, b in zip(sigma.shape[::-1], shape[::-1], strict=False)
        ):
            raise InputError(f"noise has shape {sigma.shape}, which does not broadcast against the data's {shape}")
        sigma = sigma.reshape((1,) * (len(shape) - sigma.ndim) + sigma.shape)
        return sigma if sigma.ndim == 3 else sigma[:, None]

    def _given_features(self) -> np.ndarray:
        if self.frame.features is None:
            raise InputError("the frame holds neither data nor features")
        if not hasattr(self.stages, "extractor"):
            raise InputError("the frame holds features alone, but this model has no extractor")
        features, size = real_array("features", self.frame.features), self.stages.extractor.size
        if features.shape[1:] != (size,):
            raise InputError(f"features have shape {features.shape}, but the model's are (n, {size})")
        return np.array(features, np.float32, order="C")
