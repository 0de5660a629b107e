"""Frames into an .sdz file."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from streamd.bundle import Bundle
from streamd.codec.block import Coded
from streamd.errors import FileError, InputError, SettingError
from streamd.pipeline.batch import Batch
from streamd.pipeline.model import Model
from streamd.pipeline.options import Options
from streamd.pipeline.stages import Stages
from streamd.spectra.frame import Frame
from streamd.telemetry import sdz
from streamd.telemetry.ahead import ahead


@dataclass
class Report:
    """What went into a file. Errors are those of the very samples that it decodes to, in standard deviations."""

    frames: int = 0
    profiles: int = 0
    samples: int = 0
    stream_bytes: int = 0
    worst_error: float = 0.0
    worst_chi2: float = 0.0
    mean_chi2: float = 0.0

    def add(self, samples: int, coded: Coded) -> None:
        self.frames += 1
        self.profiles += len(coded.chi2)
        self.samples += samples
        self.stream_bytes += len(coded.content)
        self.worst_error = float(coded.worst.max(initial=self.worst_error))
        self.worst_chi2 = float(coded.chi2.max(initial=self.worst_chi2))
        self.mean_chi2 += float(np.sum(coded.chi2 - self.mean_chi2)) / max(self.profiles, 1)


def compress_frames(model: Model, frames: Iterable[Frame], options: Options, path: Path) -> Report:
    """Write an .sdz file, with a few frames in memory at a time."""
    if options.features_only:
        raise SettingError("an .sdz file opens with no model, so it cannot hold features alone")
    telemetry, report = model.maker("telemetry"), Report()

    def encode(frame: Frame) -> tuple[Frame, int, Coded]:
        try:
            batch = as_it_lies(model, frame)
            return frame, batch.original.size, telemetry.encode(batch, options)
        except (InputError, SettingError) as error:
            raise FileError(f"{frame.meta.get('file', 'a frame')}: {error}") from error

    with path.open("wb") as file:
        writer = sdz.Writer(file, telemetry.tables)
        for frame, samples, coded in ahead(encode, frames):
            writer.add(frame, coded.content)
            report.add(samples, coded)
        writer.finish()
    return report


def as_it_lies(model: Model, frame: Frame) -> Batch:
    """A Batch on the frame's own grid. Telemetry resamples nothing, so that need not cover the model's."""
    layout = model.layout
    if frame.data is not None and frame.data.shape[-1] != layout.samples:
        layout = replace(layout, samples=frame.data.shape[-1], axis=None, masked=())
    return Batch(replace(frame, axis=None), Stages(Bundle(model.bundle.name, layout, {})))
