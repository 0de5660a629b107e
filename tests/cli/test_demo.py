import json
import signal
import socket
import subprocess
import sys
import urllib.request

import pytest

FREE = ["--input", "tcp://127.0.0.1:0", "--output", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"]


@pytest.mark.parametrize(("model", "finding"), [("hinode", "Field: "), ("gliadin", "Lanes: ")])
def test_the_demo_shows_results_serves_the_page_and_stops(model, finding):
    command = [sys.executable, "-m", "streamd", "demo", "--model", model, "--seconds", "200", *FREE]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as demo:
        try:
            url = demo.stdout.readline().split()[1]
            assert any(finding in line and "processed" in line for line in demo.stdout)
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}api/status") as reply:
                assert json.load(reply)["models"][0].startswith(model)
        finally:
            demo.send_signal(signal.SIGTERM)
        assert "Traceback" not in demo.communicate(timeout=120)[1]
        assert demo.returncode == 0


def test_a_port_in_use_is_named(streamd_command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in streamd_command("demo", *FREE, "--http", address, fails=True).stderr
