"""A JSON header and a raw array, as sent by pyzmq's recipe, imagezmq and areaDetector's ADZMQ."""

import json
import time
from collections.abc import Sequence

from streamd.wire.message import Buffer, Message, WireError, check_header_size, check_meta, describe


def decode(parts: Sequence[Buffer], stream: str, seq: int) -> Message:
    """A topic may come first. The header's other keys become `meta`, and ADZMQ's `frame` is also the `seq`."""
    if len(parts) not in (2, 3):
        raise WireError("bad_header", f"the message has {len(parts)} parts, but needs a JSON header and an array")
    *_, text, body = parts
    check_header_size(text)
    try:
        header = json.loads(bytes(text))
    except (ValueError, RecursionError):
        header = None
    if type(header) is not dict:
        raise WireError("bad_header", "the header is not a JSON object")
    dtype = header.pop("dtype" if "dtype" in header else "type", None)
    spec = describe("data", dtype, header.pop("shape", None), body)
    number = check_meta(header).get("frame")
    seq = number if type(number) is int and number >= 0 else seq
    return Message("frame", stream, seq, time.time(), header or None, [spec.as_rows()], [body])
