import numpy as np
import pytest

from streamd.spectra.noise import estimate_noise


def test_each_row_and_channel_has_its_own_whatever_the_lines_and_spikes():
    rng, x = np.random.default_rng(0), np.arange(112)
    sigma = rng.uniform(5, 50, (500, 4, 1))
    data = 30_000 - 20_000 * np.exp(-(((x - 40) / 2.5) ** 2)) + rng.normal(0, sigma, (500, 4, 112))
    data[..., 90] += 50_000
    ratio = estimate_noise(data.astype(np.float32)) / sigma
    assert np.median(ratio) == pytest.approx(1, abs=0.07)
    assert np.mean((ratio > 0.7) & (ratio < 1.4)) > 0.98


def test_it_is_positive_where_there_is_none():
    assert (estimate_noise(np.float32([[np.zeros(50)], [np.ones(50)], [np.full(50, np.nan)]])) > 0).all()


def test_coarse_counts_have_at_least_the_noise_of_their_rounding():
    line = 140 - 90 * np.exp(-(np.linspace(-6, 6, 30) ** 2))
    counts = np.round(line + np.random.default_rng(0).normal(0, 0.2, (500, 1, 30))).astype(np.float32)
    assert estimate_noise(counts).min() == pytest.approx(12**-0.5)
    assert estimate_noise(np.zeros((1, 1, 30), np.float32)).item() < 1e-6
