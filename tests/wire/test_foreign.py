"""Other people's formats, as bytes. tests/daemon/test_senders.py has their senders on real sockets."""

import json
import pickle

import msgpack
import msgpack_numpy as theirs
import numpy as np
import pytest

from streamd.wire import json_array, msgpack_numpy
from streamd.wire.message import WireError

DATA = np.arange(24, dtype=">i2").reshape(2, 4, 3)


def test_adzmq_s_header_gives_the_seq_and_the_meta():
    header = {"htype": ["chunk-1.0"], "type": "uint16", "shape": [3], "frame": 41, "ndattr": {"Gain": 2.0}}
    message = json_array.decode([json.dumps(header).encode(), np.uint16([1, 2, 3]).tobytes()], "camera", 0)
    assert (message.stream, message.seq, message.meta["ndattr"]) == ("camera", 41, {"Gain": 2.0})
    assert message.frame().data.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        (b"[1]", "bad_header"),
        (b"[" * 60_000, "bad_header"),
        (b'{"dtype": "uint8", "shape": [1], "n": 1000000000000000000000}', "bad_header"),
        (b'{"dtype": "uint8", "shape": [1], "text": "\\ud800"}', "bad_header"),
        (b'{"dtype": "object", "shape": [1]}', "bad_array"),
        (b'{"dtype": "uint8", "shape": [2]}', "bad_array"),
        (b'{"shape": [1]}', "bad_array"),
        (b" " * 70_000, "too_large"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_bad_json_is_refused(header, reason):
    with pytest.raises(WireError) as refusal:
        json_array.decode([header, b"\0"], "main", 0)
    assert refusal.value.reason == reason


def test_msgpack_numpy_s_map_gives_a_whole_frame():
    sent = {"data": DATA.transpose(0, 2, 1), "axis": np.arange(4.0), "noise": np.ones(4), "slit": np.int32(5)}
    frame = msgpack_numpy.decode([b"topic", theirs.packb(sent)], "main", 0).frame()
    for name in ("data", "axis", "noise"):
        np.testing.assert_array_equal(getattr(frame, name), sent[name], strict=True)
    assert frame.meta == {"slit": 5}


@pytest.mark.parametrize("noise", [2.5, np.float32(2.5)])
def test_noise_may_be_a_plain_number(noise):
    assert msgpack_numpy.decode([theirs.packb({"data": DATA, "noise": noise})], "main", 0).frame().noise == 2.5


def test_nothing_is_unpickled(monkeypatch):
    packed = theirs.packb(np.array([{"a": 1}], object))
    monkeypatch.setattr(pickle, "loads", lambda *_: pytest.fail("unpickled"))
    with pytest.raises(WireError, match="pickled"):
        msgpack_numpy.decode([packed], "main", 0)


@pytest.mark.parametrize("content", [[[]] * 100_000, [[[[]] * 200] * 200]], ids=["long", "bushy"])
def test_a_message_that_would_swell_is_refused(content):
    with pytest.raises(WireError, match="256"):
        msgpack_numpy.decode([msgpack.packb({"junk": content})], "main", 0)
