import json

import numpy as np
import pytest
from PIL import Image

import streamd
from streamd.studies import gliadin as study
from tests.classifiers.toys import humps
from tests.cli.test_train import invoke

FIGURES = ["accuracy.png", "kohonen.png", "preprocessing.png"]


def test_the_papers_comparison(tmp_path, monkeypatch, capsys):
    cultivars = study.gliadin.cultivars(5)
    monkeypatch.setattr(study.gliadin, "cultivars", lambda: cultivars)
    monkeypatch.setattr(study, "_LANES", 8)
    invoke("compare", "gliadin", "--out", tmp_path / "out")
    assert "The lanes are simulated" in capsys.readouterr().out
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    raw, papers, aligned = ({row[0]: row[1:] for row in table["rows"]} for table in results["tables"])
    assert results["simulated"]
    assert papers["fft_real + perceptron"][-1] == "100 / 80-90 / 95-97"
    assert raw["dwt + perceptron"][0] < 80 < aligned["dwt + perceptron"][0] <= aligned["auto"][0]
    assert all(np.asarray(Image.open(tmp_path / "out" / name)).std() > 5 for name in FIGURES)


def test_a_users_traces(tmp_path, capsys, caplog):
    frame = humps(13, classes=7, samples=64)  # the last class has one trace
    np.savez(tmp_path / "data.npz", x=frame.data, y=frame.labels)
    invoke("compare", tmp_path / "data.npz", "--out", tmp_path, "--json")
    results = json.loads(capsys.readouterr().out)
    assert "only one trace or group: 6" in caplog.text
    assert results == json.loads((tmp_path / "results.json").read_text())
    assert not results["simulated"]
    assert results["tables"][0]["columns"] == ["method", "5", "6"]
    assert results["tables"][0]["rows"][-1] == ["auto", 100, 100]
    assert {path.name for path in tmp_path.iterdir()} == {*FIGURES, "data.npz", "results.json"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("data.npz --out out", "two classes that each have two traces"),
        ("gliadin --labels y --out out", "takes no files"),
        ("gliadin --out data.npz", "is a file"),
        ("gliadine --out out", "does not exist"),
    ],
)
def test_a_refusal_leaves_nothing_behind(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x=humps(4).data, y=humps(4).labels)
    with pytest.raises(streamd.StreamdError, match=cause):
        invoke("compare", *arguments.split())
    assert [path.name for path in tmp_path.iterdir()] == ["data.npz"]
