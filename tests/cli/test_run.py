import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from streamd.simulator.telescope import scan


@pytest.fixture
def cube(tmp_path):
    np.save(tmp_path / "cube.npy", [exposure.frame.data for exposure in scan(seed=2, slits=5, height=24)])
    return tmp_path / "cube.npy"


def test_the_options_of_reading_and_fitting_reach_the_map(streamd_command, hinode, cube, tmp_path):
    out = tmp_path / "new" / "map.FITS"
    done = streamd_command("run", cube, "--out", out, "--axes", "yxsw", "--method", "network", "--json")
    assert json.loads(done.stdout)["scans"][0]["shape"] == [5, 24]
    expected = hinode.process(np.load(cube)[:, 7], "field", method="network")["field"]["strength"]
    np.testing.assert_allclose(fits.getdata(out, "STRENGTH")[:, 7], expected, rtol=1e-4)


def test_a_product_that_the_model_lacks_is_refused_in_one_line(streamd_command, cube, tmp_path):
    done = streamd_command("run", cube, "--out", tmp_path / "map.npz", "--products", "feild", fails=True)
    assert done.stderr.count("\n") == 1
    assert "not 'feild'" in done.stderr


def test_a_folder_of_real_slits_from_two_scans(streamd_command, real_data, tmp_path):
    files = sorted((real_data / "hinode").glob("SP*.fits"))
    done = streamd_command("run", *files, "--out", tmp_path / "map.fits")
    assert "map.scan2.fits" in done.stdout
    strength, header = fits.getdata(tmp_path / "map.scan1.fits", "STRENGTH", header=True)
    assert np.flatnonzero(np.isfinite(strength).any(axis=0)).tolist() == [352, 354]
    assert 2000 < np.nanmax(strength[:, 352]) < 4000
    np.testing.assert_allclose(
        3600 * np.array(WCS(header).pixel_to_world_values(352, 191.5)), [449.47, 173.61], atol=0.02
    )
    assert 0.2 < fits.getval(tmp_path / "map.scan1.fits", "VELZERO", "VELOCITY") < 0.9
