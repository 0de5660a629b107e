import pytest

from tools import fuzz


@pytest.mark.parametrize("name", fuzz.TARGETS)
def test_each_of_the_fuzzer_s_targets_accepts_its_first_seed(name, tmp_path, monkeypatch):
    """Or the fuzzer would find nothing, for want of a way in."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    parse, seeds = fuzz.TARGETS[name]()
    parse(seeds[0])
