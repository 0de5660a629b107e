import numpy as np
import pytest

from streamd import SettingError
from streamd.simulator import gliadin


def test_cultivars_are_distinct_and_come_in_families():
    cultivars = gliadin.cultivars(60)
    alleles = np.array([each.alleles for each in cultivars])
    assert len(np.unique(alleles, axis=0)) == 60
    assert ((alleles[1::3] != alleles[::3]).sum(axis=1) == 1).all()
    assert all(20 <= len(each.bands) <= 40 for each in cultivars)
    assert [each.alleles for each in gliadin.cultivars(5)] == [each.alleles for each in cultivars[:5]]


def test_lanes_are_seeded_and_labelled():
    cultivars = gliadin.cultivars(2)
    frame = gliadin.lanes(cultivars, 2, seed=5)
    assert frame.labels.tolist() == ["cultivar-01", "cultivar-01", "cultivar-02", "cultivar-02"]
    np.testing.assert_array_equal(frame.data, gliadin.lanes(cultivars, 2, seed=5).data)
    assert not np.allclose(frame.data, gliadin.lanes(cultivars, 2, seed=6).data)


def test_too_many_cultivars_are_refused():
    with pytest.raises(SettingError, match="1 to 200"):
        gliadin.cultivars(201)
