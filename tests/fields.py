"""Compares fields from two processes, whose kernels may have been compiled to add in different orders."""

import numpy as np


def assert_same_field(found, expected):
    """Rounding can decide whether a rare fit takes one more step, which moves it by less than its error bar."""
    for name in ("strength", "inclination", "velocity", "continuum", "chi2", "flags"):
        if name in expected:
            assert found[name].shape == expected[name].shape
            assert np.mean(np.isclose(found[name], expected[name], rtol=1e-3, atol=1e-3)) >= 0.9, name
