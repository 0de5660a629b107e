"""The parameters of an atmosphere, as users know them and as the kernels hold them.

The kernels' *state* is chosen so that the spectrum is nearly linear in it, above all for weak fields, where V follows
the longitudinal field, and Q and U the square of the transverse one. A least-squares step then lands where it aims.
"""

from collections.abc import Mapping

import numpy as np

LONGITUDINAL, SQUARE, AZIMUTH, VELOCITY, WIDTH, OPACITY, DAMPING, CONTINUUM, SOURCE, FILLING = range(10)
"""The state: kG; the transverse field squared, kG²; radians; km/s; the logarithms of the Doppler width, the opacity
and (damping + DAMPING_OFFSET); S0 + S1; S1; and the share of the light that is magnetic."""

SIZE = 10
DAMPING_OFFSET = 0.2
LEAST_SQUARE = 1e-6  # a field has no direction at zero, so the transverse one stays above 1 G

PARAMETERS = (
    "strength",
    "inclination",
    "azimuth",
    "velocity",
    "doppler_width",
    "opacity",
    "damping",
    "source0",
    "source1",
)

Atmospheres = Mapping[str, np.ndarray]
"""Arrays by the names in PARAMETERS, in gauss, degrees, km/s and Å, and optionally `filling`."""


def to_state(atmospheres: Atmospheres, mu: float = 1) -> np.ndarray:
    """Float64 (n, SIZE). The heliocentric angle only scales the gradient of the source function."""
    strength, inclination, azimuth, velocity, width, opacity, damping, source0, source1 = (
        np.asarray(atmospheres[name], float) for name in PARAMETERS
    )
    field, angle = strength / 1000, np.radians(inclination)
    columns = (
        field * np.cos(angle),
        np.maximum((field * np.sin(angle)) ** 2, 1e-18),
        np.radians(azimuth),
        velocity,
        np.log(width),
        np.log(opacity),
        np.log(damping + DAMPING_OFFSET),
        source0 + mu * source1,
        mu * source1,
        atmospheres.get("filling", 1.0),
    )
    return np.stack(np.broadcast_arrays(*columns), axis=1)


def from_state(state: np.ndarray, mu: float = 1) -> dict[str, np.ndarray]:
    """The inverse of `to_state`, with the two components of the field and the continuum besides."""
    rows = state.T
    longitudinal, transverse = 1000 * rows[LONGITUDINAL], 1000 * np.sqrt(rows[SQUARE])
    return {
        "strength": np.hypot(longitudinal, transverse),
        "inclination": np.degrees(np.arctan2(transverse, longitudinal)),
        "azimuth": np.degrees(rows[AZIMUTH]) % 180,
        "velocity": rows[VELOCITY],
        "doppler_width": np.exp(rows[WIDTH]),
        "opacity": np.exp(rows[OPACITY]),
        "damping": np.maximum(np.exp(rows[DAMPING]) - DAMPING_OFFSET, 0),
        "source0": rows[CONTINUUM] - rows[SOURCE],
        "source1": rows[SOURCE] / mu,
        "filling": rows[FILLING],
        "longitudinal": longitudinal,
        "transverse": transverse,
        "continuum": rows[CONTINUUM],
    }


def errors(state: np.ndarray, covariance: np.ndarray, mu: float = 1) -> dict[str, np.ndarray]:
    """One standard deviation of each parameter, from the state's covariance, (n, SIZE, SIZE)."""

    def of(first: int, a: np.ndarray | float, second: int = 0, b: np.ndarray | float = 0) -> np.ndarray:
        """That of a * state[first] + b * state[second]."""
        spread = a * a * covariance[:, first, first] + b * b * covariance[:, second, second]
        return np.sqrt(np.abs(spread + 2 * a * b * covariance[:, first, second]))

    rows = state.T
    longitudinal = rows[LONGITUDINAL]
    # A root is steep near zero, so its slope is taken over the error bar and not at the point.
    transverse = np.sqrt(rows[SQUARE] + of(SQUARE, 0.25))
    field = np.hypot(longitudinal, transverse)
    inclination = of(LONGITUDINAL, -transverse, SQUARE, longitudinal / (2 * transverse)) / field**2
    return {
        "strength": 1000 * of(LONGITUDINAL, longitudinal, SQUARE, 0.5) / field,
        "inclination": np.minimum(np.degrees(inclination), 90),
        "azimuth": np.minimum(np.degrees(of(AZIMUTH, 1)), 90),
        "velocity": of(VELOCITY, 1),
        "doppler_width": of(WIDTH, np.exp(rows[WIDTH])),
        "opacity": of(OPACITY, np.exp(rows[OPACITY])),
        "damping": of(DAMPING, np.exp(rows[DAMPING])),
        "source0": of(CONTINUUM, 1, SOURCE, -1),
        "source1": of(SOURCE, 1 / mu),
        "filling": of(FILLING, 1),
    }
