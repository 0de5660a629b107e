"""Socas-Navarro (2005, section 4): PCA and Hermite functions converge to zero error, and PCA the faster."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import eval_hermite, factorial

import streamd
from streamd.features.hermite import functions
from streamd.training import stokes
from streamd.training.examples import Examples
from streamd.training.extractors import train_extractor
from streamd.training.unlabelled import reconstruction_chi2


def noiseless(n, seed):
    drawn = stokes.simulated_examples("paper", n, seed)
    return Examples(replace(drawn.layout, masked=()), drawn.clean, drawn.noise, drawn.clean)


def test_the_error_falls_towards_zero_with_more_terms():
    taught, judged, errors = noiseless(2000, 0), noiseless(100, 1), {}
    for kind in ("pca", "hermite"):
        parts = [train_extractor(kind, taught, size) for size in (10, 20, 40, 80, 160, 320)]
        errors[kind] = np.array([reconstruction_chi2(part, judged).mean() for part in parts])
        assert (np.diff(errors[kind][:5]) < 0).all()
        assert errors[kind][-1] < 1e-3 * errors[kind][0]
    assert (errors["pca"] < errors["hermite"]).all()


def test_the_hermite_functions_are_the_textbook_ones():
    x, n = np.linspace(-8, 8, 200), np.arange(12)[:, None]
    expected = eval_hermite(n, x) * np.exp(-(x**2) / 2) / np.sqrt(2.0**n * factorial(n) * np.sqrt(np.pi))
    np.testing.assert_allclose(functions(3 + 2 * x, 3.0, 2.0, 12), expected, atol=1e-9)


def test_the_paper_model_restores_the_telluric_ranges_that_it_never_sees():
    model, drawn = streamd.load("paper"), stokes.simulated_examples("paper", 500, 9)
    spoilt = drawn.data.copy()
    spoilt[..., list(model.layout.masked)] = np.nan
    features = model.process(spoilt, ["features"])["features"]["values"]
    assert features.shape == (500, 10)
    assert (((model.decode(features) - drawn.data) / 1e-3) ** 2).mean() == pytest.approx(1, abs=0.05)
