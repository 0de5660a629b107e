import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamd.spectra.resample import resampler


@given(st.integers(60, 900), st.integers(30, 300), st.booleans())
def test_a_smooth_curve_survives(old_samples, new_samples, falling):
    old, new = np.linspace(-1, 11, old_samples)[:: -1 if falling else 1], np.linspace(0, 10, new_samples)
    np.testing.assert_allclose(resampler(old, new)(np.sin(old)[None])[0], np.sin(new), atol=5e-3)


@pytest.mark.parametrize("old_samples", [70, 500])
def test_it_knows_the_noise_that_it_leaves(old_samples):
    move = resampler(np.linspace(-1, 11, old_samples), np.linspace(0, 10, 90))
    moved = move(np.random.default_rng(0).normal(0, 3, (4000, old_samples)))
    np.testing.assert_allclose(moved.std(axis=0), move.noise(np.full((1, 1), 3.0))[0], rtol=0.06)


def test_a_float32_copy_of_an_axis_is_that_axis():
    axis = np.linspace(6300.88, 6303.28, 112)
    assert resampler(axis.astype(np.float32), axis) is None
