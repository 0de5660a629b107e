import base64
import http.client
import re
from pathlib import Path

import pytest

from streamd import SettingError
from streamd.daemon import web


def get(daemon, path, **headers):
    connection = http.client.HTTPConnection(daemon.service.url.removeprefix("http://"), timeout=60)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_health_and_readiness(bench, monkeypatch):
    daemon = bench()
    daemon.service.step()
    assert get(daemon, "/healthz") == get(daemon, "/readyz") == (200, "ok\n")
    monkeypatch.setattr("streamd.daemon.service._STALLED_SECONDS", 0)
    daemon.service.stop()
    daemon.service.run()
    assert [get(daemon, path)[0] for path in ("/healthz", "/readyz")] == [503, 503]


def test_the_docs_list_the_metrics_that_there_are(bench):
    served = re.findall(r"^# TYPE (streamd_\w+)", get(bench(), "/metrics")[1], re.MULTILINE)
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    assert set(re.findall(r"^\| `(streamd_\w+)", page, re.MULTILINE)) == set(served)


def test_only_our_own_hosts_are_served(bench):
    """The names are only headers: every request goes to the test's daemon."""
    daemon = bench(http_hosts="Dome.example.org")
    ours = ["localhost:1", "127.0.0.1", "[::1]:9464", "dome.EXAMPLE.org:443"]
    others = ["example.org", "127.0.0.1.example.org", "localhost.example.org", "example.org@localhost", "", "[", "0"]
    for path in ("/", "/metrics", "/healthz"):
        assert [get(daemon, path, Host=host)[0] for host in ours + others] == [200] * len(ours) + [400] * len(others)


def test_the_token_guards_all_but_the_probes(bench, tmp_path):
    (tmp_path / "token").write_text("s3:cret\n")
    daemon = bench(http_token_file=tmp_path / "token")
    right = ["Bearer s3:cret", "basic " + base64.b64encode(b"anyone:s3:cret").decode()]
    wrong = ["", "Bearer", "Bearer s3", "s3:cret", "Basic s3:cret", "Basic é", "Bearer é"]
    for path in ("/", "/metrics"):
        assert [get(daemon, path, Authorization=it)[0] for it in right + wrong] == [200] * 2 + [401] * len(wrong)
    assert get(daemon, "/readyz")[0] == 200
    assert get(daemon, "/healthz/../metrics")[0] == 401


def test_a_port_in_use_is_named(bench):
    address = bench().service.url.removeprefix("http://")
    with pytest.raises(SettingError, match=f"cannot listen on {address}: Address already in use"):
        web.Server(None, address, [], None)
