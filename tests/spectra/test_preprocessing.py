import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamd import SettingError
from streamd.features.peaks import find_peaks
from streamd.simulator import gliadin
from streamd.spectra.preprocessing import STEPS, Preprocessing
from streamd.spectra.warping import Warper, binned, outlines, sampled
from streamd.training.preprocessing import train_preprocessing

AXIS = np.linspace(0, 1, 2000)
LANES = gliadin.lanes(gliadin.cultivars(1), 16).data


def bands(*places, width=0.006):
    return np.exp(-0.5 * ((AXIS - np.array(places)[:, None]) / width) ** 2).sum(axis=0)


def after(steps, traces):
    data = np.array(traces, np.float32, ndmin=2)[:, None]
    data.flags.writeable = False
    return Preprocessing(train_preprocessing(data, steps))(data)[:, 0]


def likeness(traces):
    return np.median(np.corrcoef(traces)[np.triu_indices(len(traces), 1)])


def test_standardising_turns_dips_into_bands():
    np.testing.assert_allclose(after(["standardise"], 900 - 3 * LANES), after(["standardise"], LANES), atol=1e-3)


@pytest.mark.parametrize("step", ["denoise", "smooth"])
def test_noise_is_at_least_halved(step):
    clean = bands(0.2, 0.5, 0.53)
    assert np.std(after([step], clean + np.random.default_rng(0).normal(0, 0.05, 2000))[0] - clean) < 0.025


def test_the_pedestal_goes_and_the_bands_stay():
    clean = bands(0.2, 0.5, 0.53)
    np.testing.assert_allclose(after(["pedestal"], clean + 2 + 0.5 * np.sin(3 * AXIS))[0], clean, atol=0.08)


def test_scaling_spans_0_to_255():
    scaled = after(["scale"], LANES)
    assert (scaled.min(axis=1) == 0).all()
    assert (scaled.max(axis=1) == 255).all()


def test_borders_undo_a_shift_and_an_even_stretch():
    assert likeness(after(["borders"], [bands(0.1, 0.3, 0.9), bands(0.3, 0.45, 0.9, width=0.0045)])) > 0.95


def test_alignment_undoes_the_uneven_stretch():
    assert likeness(after(STEPS[:-1], LANES)) < 0.7
    assert likeness(after(STEPS, LANES)) > 0.93


def test_alignment_of_a_real_ladder(real_data):
    runs = np.load(real_data / "spectra" / "align_tapestation_ladder15.npz")["x"]
    even, aligned = (
        np.array([find_peaks(run, 11)[:, 0] for run in after(steps, runs)]).std(axis=0).mean()
        for steps in (STEPS[:-1], STEPS)
    )
    assert aligned < min(1.5, even / 2)  # the scatter of a peak's place, in samples


@given(st.sets(st.sampled_from(STEPS)), st.integers(16, 700), st.sampled_from([np.nan, np.inf, 0.0]))
def test_any_steps_keep_the_shape_and_a_bad_row_to_itself(steps, samples, bad):
    data = binned(LANES[:3], samples)[:, None]
    preprocess = Preprocessing(train_preprocessing(data, steps))
    clean = preprocess(data)
    data[1] = bad
    assert clean.shape == data.shape
    assert np.isfinite(clean).all()
    np.testing.assert_array_equal(preprocess(data)[::2], clean[::2])


def test_several_channels_are_refused():
    with pytest.raises(SettingError, match="--preprocess none"):
        train_preprocessing(np.ones((3, 4, 50), np.float32), STEPS)


@given(st.integers(1, 300), st.integers(1, 300))
def test_binning_keeps_the_mean(samples, points):
    assert binned(LANES[:1, :samples].copy(), points).mean() == pytest.approx(LANES[0, :samples].mean(), rel=1e-4)


@given(st.floats(-0.05, 0.05), st.floats(-0.03, 0.03))
def test_warping_picks_the_right_reference_and_finds_the_stretch(shift, bow):
    patterns = np.random.default_rng(0).uniform(0.15, 0.85, (5, 14))
    references = outlines(np.float32([bands(*each) for each in patterns]))
    moved = outlines(np.float32([bands(*(patterns[3] + shift + bow * np.sin(np.pi * patterns[3])))]))
    match = Warper(references)(moved)
    assert match.picks.tolist() == [[3]]
    assert np.corrcoef(sampled(moved, match.sources)[0, 0], references[3])[0, 1] > 0.95
