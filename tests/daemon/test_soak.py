from tools.soak import soak


def test_a_short_soak_accounts_for_every_frame(tmp_path):
    findings = soak(seconds=3, rate=100, folder=tmp_path / "bundle")
    assert [finding for finding in findings if not finding[-1]] == []
    assert findings[0][:2] == ("received", 306)
