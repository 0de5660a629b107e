"""Simulated slits as Hinode's level-1 files, for the benchmark and the tests of `streamd run`."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from astropy.io import fits

from streamd.spectra.frame import Frame

_KEYWORDS = {"SLITINDX": "slit", "NSLITPOS": "slits", "XCEN": "x", "YCEN": "y", "DATE_OBS": "date"}
_KEYWORDS |= {"XSCALE": "scale", "YSCALE": "scale"}


def write_level1(folder: Path, frames: Iterable[Frame]) -> Path:
    """A file for each frame, in a new folder."""
    folder.mkdir()
    for number, frame in enumerate(frames):
        header = fits.Header({"OBS_TYPE": "Level 1: SP IQUV 4D array", "SPBSHFT": 1})
        header.update({keyword: frame.meta[key] for keyword, key in _KEYWORDS.items()})
        stored = frame.data.swapaxes(0, 1) / np.float32([2, 1, 1, 1])[:, None, None]  # I is halved on board
        fits.writeto(folder / f"SP{number:05}.fits", stored.astype(np.int16, order="C"), header)
    return folder
