"""Classifiers that an earlier release wrote must still give the answers that they gave then."""

from pathlib import Path

import numpy as np
import pytest

import streamd
from streamd.classifiers.views import VIEWS, Views

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"


@pytest.mark.parametrize("name", ["auto", "perceptron"])
def test_a_stored_bundle(name):
    stored = np.load(FIXTURES / "expected.npz")
    found = streamd.load(FIXTURES / name).process(stored["traces"], ["classes"])["classes"]
    assert found["label"].tolist() == stored[f"{name} label"].tolist()
    np.testing.assert_allclose(found["probability"], stored[f"{name} probability"], atol=0.01)


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_keeps_its_meaning(view):
    stored = np.load(FIXTURES / "expected.npz")
    np.testing.assert_allclose(Views(stored["lane"])[view], stored[view], atol=0.01)
