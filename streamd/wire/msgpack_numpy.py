"""msgpack-numpy's map, read without that package, which unpickles arrays of objects."""

import itertools
import struct
import time
from collections.abc import Sequence
from typing import Any

import msgpack

from streamd.wire.message import FRAME_ARRAYS, Buffer, Message, Spec, WireError, check_meta, describe

_MOST_ITEMS = 256
_MOST_CONTAINERS = 256


def decode(parts: Sequence[Buffer], stream: str, seq: int) -> Message:
    """One array, or a map of a Frame's arrays whose other keys become `meta`. A topic may come first."""
    if len(parts) not in (1, 2):
        raise WireError("bad_header", f"the message has {len(parts)} parts, but needs one, after an optional topic")
    content = _unpack(parts[-1])
    if type(content) is not dict:
        raise WireError("bad_header", "the message is neither msgpack-numpy's array nor a map that holds one")
    fields = {"data": content} if b"nd" in content else content
    arrays = {name: fields.pop(name) for name in FRAME_ARRAYS if name in fields}
    if type(noise := arrays.get("noise")) in (int, float):
        arrays["noise"] = {b"type": "<f8", b"shape": [], b"data": struct.pack("<d", noise)}
    specs = [_spec(name, array) for name, array in arrays.items()]
    specs = [spec.as_rows() if spec.name == "data" else spec for spec in specs]
    meta = check_meta(fields) or None
    return Message("frame", stream, seq, time.time(), meta, specs, [array[b"data"] for array in arrays.values()])


def _unpack(part: Buffer) -> Any:
    """Header and data are one part here, so what bounds the unpacked size is a count of the containers."""
    containers = itertools.count(1)

    def counted(container: Any) -> Any:
        if next(containers) > _MOST_CONTAINERS:
            raise WireError("too_large", f"the message holds more than {_MOST_CONTAINERS} maps and lists")
        is_scalar = type(container) is dict and container.get(b"nd") is False
        return _spec("a scalar", container | {b"shape": []}).read(container[b"data"]).item() if is_scalar else container

    try:
        return msgpack.unpackb(
            part, object_hook=counted, list_hook=counted, max_array_len=_MOST_ITEMS, max_map_len=_MOST_ITEMS
        )
    except (ValueError, TypeError) as error:
        raise WireError("bad_header", f"the message is not msgpack with up to {_MOST_ITEMS} items a list") from error


def _spec(name: str, array: Any) -> Spec:
    if type(array) is not dict or type(array.get(b"data")) is not bytes:
        raise WireError("bad_array", f"{name!r} is not an array in msgpack-numpy's form")
    if array.get(b"kind"):
        raise WireError("bad_array", f"{name!r} holds records or pickled objects, but must hold numbers")
    return describe(name, array.get(b"type"), array.get(b"shape"), array[b"data"])
