"""A sunspot among granules, as a map of atmospheres."""

import numpy as np

SCALE = 0.3
"""Arcseconds a pixel."""

_GRANULE = 2.0  # arcseconds
_WAVES = 24


class Sunspot:
    """A round spot with a dark umbra, a filamentary penumbra with its outflow, and bright points in the lanes around.

    It is a function of position, so a scan of any size takes the memory of one slit.
    """

    def __init__(self, seed: int, radius: float) -> None:
        rng = np.random.default_rng(seed)
        self._radius = radius
        self._polarity = 1 if seed % 2 == 0 else -1
        self._jitter = rng.uniform(0.1, 0.9, (64, 64, 2))
        self._phases = rng.uniform(0, 2 * np.pi, (4, _WAVES))
        self._directions = rng.normal(0, 1, (4, 2, _WAVES))
        self._spokes = rng.integers(int(radius), int(4 * radius) + 2, _WAVES)

    def atmospheres(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """At arcseconds from the centre of the spot. Intensities are in units of the quiet Sun's continuum."""
        angle = np.arctan2(y, x)
        r = np.hypot(x, y) / self._radius * (1 + 0.05 * self._mottling(0, x, y, self._radius / 2))
        bent = angle[:, None] * self._spokes + self._phases[3] + 2 * r[:, None] * self._directions[3, 0]
        filaments = np.cos(bent).sum(axis=1) * np.sqrt(2 / _WAVES)
        umbra, spot = _inside(r + 0.015 * filaments, 0.42, 0.025), _inside(r + 0.03 * filaments, 1, 0.02)
        penumbra, quiet = spot - umbra, 1 - spot
        granules, mottle = self._granulation(x, y), self._mottling(1, x, y, 0.8)

        network = quiet * _inside(granules, -0.6, 0.25) * _inside(-self._mottling(2, x, y, 6), -1, 0.25)
        ordered = (2900 / (1 + 2.2 * r**2) - 110 * penumbra * filaments) * (
            spot + quiet * 0.45 * np.exp(-4 * np.abs(r - 1))
        )
        tilt = np.radians(np.minimum(80 * r + 6 * penumbra * filaments, 87))
        vertical = self._polarity * (ordered * np.cos(tilt) + 1300 * network + 25 * quiet * mottle)
        level = ordered * np.sin(tilt) * np.exp(1j * (angle + 0.12)) + 60 * quiet * np.exp(2j * mottle)
        continuum = (
            quiet * (1 + 0.07 * granules + 0.12 * network)
            + penumbra * (0.74 + 0.07 * filaments)
            + umbra * (0.2 + 0.7 * r**2 + 0.02 * mottle)
        )
        depth = 0.72 - 0.14 * umbra - 0.1 * network
        return {
            "strength": np.hypot(vertical, np.abs(level)),
            "inclination": np.degrees(np.arctan2(np.abs(level), vertical)),
            "azimuth": np.degrees(np.angle(level)) % 180,
            "velocity": -0.7 * quiet * granules + penumbra * r * np.cos(angle) * (1.7 + 0.6 * filaments),
            "doppler_width": 0.03 - 0.007 * umbra - 0.002 * quiet * granules,
            "opacity": 20 + 8 * umbra,
            "damping": 0.32 + 0.15 * umbra,
            "source0": continuum * (1 - depth),
            "source1": continuum * depth,
        }

    def _mottling(self, which: int, x: np.ndarray, y: np.ndarray, size: float) -> np.ndarray:
        """A smooth random pattern of unit variance."""
        return np.cos(np.c_[x, y] @ self._directions[which] / size + self._phases[which]).sum(axis=1) * np.sqrt(
            2 / _WAVES
        )

    def _granulation(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """About +1 inside a granule and -1.5 in a lane: the cells around the points of a jittered lattice."""
        place = np.c_[x, y][:, None] / _GRANULE
        cells = np.floor(place).astype(int) + np.mgrid[-1:2, -1:2].reshape(2, 9).T
        centres = cells + self._jitter[cells[..., 0] % 64, cells[..., 1] % 64]
        distances = np.sort(np.linalg.norm(centres - place, axis=2), axis=1)
        return 3 * np.tanh(2.5 * (distances[:, 1] - distances[:, 0])) - 1.6


def _inside(value: np.ndarray, edge: float, softness: float) -> np.ndarray:
    """1 well below the edge, and 0 well above it."""
    return (1 - np.tanh((value - edge) / (2 * softness))) / 2
