import json

import numpy as np
from PIL import Image

from streamd.simulator.telescope import scan


def test_compare_judges_the_extractors_on_a_users_profiles(streamd_command, tmp_path):
    np.save(tmp_path / "slit.npy", next(scan(slits=1, height=400)).frame.data[:, 0, 60:90])
    streamd_command("compare", tmp_path / "slit.npy", "--out", tmp_path / "out")
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    chi2 = {kind: value for kind, value, _ in results["tables"][1]["rows"]}
    assert set(chi2) == {"aann", "pca", "hermite"}
    assert chi2[results["best"]] <= 1.03 * min(chi2.values())
    assert [Image.open(path).format for path in (tmp_path / "out").glob("*.png")] == ["PNG", "PNG"]
