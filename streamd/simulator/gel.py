"""Photographs of gels, with what makes their lanes hard to find: a tilt, bends, wells, dust and uneven light."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from streamd.simulator.gliadin import SAMPLES, Cultivar, stain


@dataclass(frozen=True)
class Gel:
    """pixels: uint8 (height, width), with the wells at the top.

    centres: (lanes,), the column of each lane, half way down.
    stains: (lanes, SAMPLES), the optical density of each lane's bands.
    """

    pixels: np.ndarray
    centres: np.ndarray
    stains: np.ndarray


def photograph(wells: Sequence[Cultivar | None], seed: int = 0, *, tilt: float = 0, glowing: bool = False) -> Gel:
    """One lane for each well that is not None. `tilt` is in degrees; a `glowing` gel has light bands on black."""
    rng = np.random.default_rng([seed, 3])
    pitch, length = rng.uniform(28, 56), rng.uniform(560, 800)
    span = pitch * (len(wells) + 1)
    margin = rng.uniform(0, 0.12) + abs(np.radians(tilt))
    height, width = round(length + margin * span), round(span + margin * length)
    y, x = np.mgrid[:height, :width] - np.reshape([height - 1, width - 1], (2, 1, 1)) / 2
    turn = np.exp(1j * np.radians(tilt)) * (x + 1j * y)
    across, run = turn.real / pitch, turn.imag / length  # in pitches and in gel lengths, from the middle
    on_gel = (np.abs(across) < span / pitch / 2) & (np.abs(run) < 0.5)

    across = across * (1 + rng.normal(0, 0.3 / len(wells)) * run) + rng.normal(0, 0.3) * run**2
    run = run + 0.5 + rng.normal(0, 0.03) * (across * pitch / span) ** 2  # the smile of a warm gel
    places = np.arange(len(wells)) - (len(wells) - 1) / 2 + rng.normal(0, 0.015, len(wells))
    loaded = np.array([well is not None for well in wells])
    stains = np.array([stain(well, rng) for well in wells if well is not None])
    density = on_gel * (_lanes(across, run, places, loaded, stains, rng) + rng.uniform(0.03, 0.2)) + _dust(x.shape, rng)

    light = 1 + rng.normal(0, 0.08) * x / width + rng.normal(0, 0.08) * y / height - 0.3 * (x / width) ** 2
    seen = 0.03 - np.expm1(-density) if glowing else np.exp(-density)
    pixels = ndimage.gaussian_filter(225 * light * seen, 0.6) + rng.normal(0, rng.uniform(1, 5), x.shape)
    centres = (width - 1) / 2 + pitch * places[loaded] / np.cos(np.radians(tilt))
    return Gel(pixels.clip(0, 255).round().astype(np.uint8), centres, stains)


def _lanes(
    across: np.ndarray,
    run: np.ndarray,
    places: np.ndarray,
    loaded: np.ndarray,
    stains: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The optical density at each pixel, from its nearest well."""
    well = np.clip(np.round(across - places[0]).astype(int), 0, len(places) - 1)
    offset = across - places[well]
    inside = special.expit((rng.uniform(0.3, 0.44) - np.abs(offset)) / rng.uniform(0.012, 0.03))
    profiles = np.zeros((len(places), SAMPLES))
    profiles[loaded] = stains * rng.lognormal(0, 0.25, (len(stains), 1)) + rng.uniform(0, 0.1)
    profiles[:, SAMPLES // 100 : SAMPLES // 50] += rng.uniform(0, 0.05)  # the wells themselves
    bowed = run + offset * rng.normal(0, 0.002, len(places))[well] - rng.uniform(0, 0.015) * offset**2
    return inside * profiles[well, np.clip(bowed * SAMPLES, 0, SAMPLES - 1).astype(int)]


def _dust(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    specks = np.zeros(shape, np.float32)
    count = rng.integers(40)
    specks.flat[rng.integers(specks.size, size=count)] = rng.uniform(2, 12, count)
    return ndimage.gaussian_filter(specks, 1.5)
