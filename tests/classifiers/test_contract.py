"""What every classifier of labelled traces promises."""

import numpy as np
import onnx
import pytest

from streamd import Flag, Frame
from streamd.simulator import gliadin
from tests.classifiers.toys import accuracy, classify, humps, trained

KINDS = ["auto", "perceptron", "kohonen", "hierarchy"]
CULTIVARS = gliadin.cultivars(6, seed=3)
TEST = gliadin.lanes(CULTIVARS, 25, seed=2)


@pytest.fixture(scope="module", params=KINDS)
def model(request):
    return trained(gliadin.lanes(CULTIVARS, 24, seed=1), classifier=request.param, extractor="zones")


def test_tells_close_cultivars_apart(model):
    assert accuracy(model, TEST) >= 0.97
    assert model.bundle.quality["accuracy"] >= 0.95


def test_knows_the_taught_and_not_strangers_or_noise(model):
    assert classify(model, TEST.data)["known"].mean() >= 0.9
    assert classify(model, gliadin.lanes(gliadin.cultivars(20, seed=4), 1).data)["known"].mean() <= 0.1
    assert not classify(model, np.random.default_rng(0).normal(size=(20, 4000)))["known"].any()


def test_flags_bad_rows_which_spoil_no_other(model):
    data = TEST.data[::25].copy()
    clean = classify(model, data)
    data[0, 7], data[2], data[4, 9] = np.nan, 3, np.inf
    found = classify(model, data)
    assert found["flags"].tolist() == [Flag.NOT_FINITE, 0, Flag.NO_SIGNAL, 0, Flag.NOT_FINITE, 0]
    assert found["label"][::2].tolist() == [""] * 3
    assert np.isnan(found["probability"][::2]).all()
    assert not found["known"][::2].any()
    np.testing.assert_array_equal(found["label"][1::2], clean["label"][1::2])
    np.testing.assert_allclose(found["probability"][1::2], clean["probability"][1::2], atol=1e-4)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_ignores_the_unit_and_the_offset(model, unit):
    data = TEST.data[::10]
    np.testing.assert_array_equal(classify(model, (data + 500) * unit)["label"], classify(model, data)["label"])


def test_takes_no_rows_and_rows_of_another_length(model):
    assert classify(model, TEST.data[:0])["label"].shape == (0,)
    assert np.mean(classify(model, Frame(TEST.data[:, ::3]))["label"] == TEST.labels) >= 0.95


def test_graphs_are_plain_onnx(model):
    graphs = [content for name, content in model.files.items() if name.startswith("classifier") and ".onnx" in name]
    assert graphs
    for graph in graphs:
        onnx.checker.check_model(graph, full_check=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "classes"), [(2, 2), (3, 2), (9, 5)])
def test_learns_from_the_fewest_examples(kind, n, classes):
    model = trained(humps(n, classes), classifier=kind, extractor="zones", features=20, preprocess="none")
    assert accuracy(model, humps(20, classes, seed=1)) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_probabilities_and_the_reported_accuracy_are_honest(kind):
    model = trained(humps(300, samples=32, noise=0.7), classifier=kind, extractor="zones", preprocess="none")
    new = humps(2000, samples=32, noise=0.7, seed=1)
    right = accuracy(model, new)
    assert 0.5 < right < 0.9
    assert classify(model, new.data)["probability"].mean() == pytest.approx(right, abs=0.08)
    assert model.bundle.quality["accuracy"] == pytest.approx(right, abs=0.08)


def test_the_hierarchy_groups_relatives():
    model = trained(gliadin.lanes(CULTIVARS, 10), classifier="hierarchy", extractor="zones")
    first, second = model.bundle.parts["classifier"].tables["groups"].reshape(2, 3)
    assert len(set(first)) == len(set(second)) == 1
    assert first[0] != second[0]


def test_the_kohonen_map_keeps_like_classes_near():
    model = trained(humps(200, classes=20), classifier="kohonen", extractor="zones", preprocess="none")
    part = model.bundle.parts["classifier"]
    hits = part.tables["hits"][..., np.argsort(np.array(part.settings["labels"], int))]
    places = np.einsum("ayx,yxc->ca", np.indices(hits.shape[:2]), hits) / hits.sum(axis=(0, 1))[:, None]
    gaps = np.linalg.norm(places[:, None] - places, axis=2)
    assert np.median(np.diagonal(gaps, 1)) < gaps.mean() / 2
