"""Recordings: messages as they came, one after another, each with its time of arrival. See docs/recordings.md."""

import io
import itertools
import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

from streamd.errors import FileError
from streamd.wire.message import Buffer

SUFFIX = ".sdr"
VERSION = 1
_MAGIC = b"\x89SDR\r\n\x1a"
_PREFIX = struct.Struct("<dIQI")  # arrival, parts, bytes of the body, CRC-32 of the body
_CHECK = struct.Struct("<I")  # CRC-32 of the prefix, so that a damaged length is not taken for a file cut short
_PREFIX_BYTES = _PREFIX.size + _CHECK.size


class Record(NamedTuple):
    arrival: float
    parts: Sequence[Buffer]


def begin(file: BinaryIO) -> None:
    file.write(_MAGIC + bytes([VERSION]))
    file.flush()


def append(file: BinaryIO, record: Record) -> None:
    """Hand one whole record to the operating system, where it outlives this process."""
    pieces = [struct.pack(f"<{len(record.parts)}Q", *map(len, record.parts)), *record.parts]
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    prefix = _PREFIX.pack(record.arrival, len(record.parts), sum(map(len, pieces)), checksum)
    file.writelines([prefix, _CHECK.pack(zlib.crc32(prefix)), *pieces])
    file.flush()


def records(file: BinaryIO, name: str) -> Iterator[Record]:
    """Every whole record. What a crash leaves at the end, half a record or zeros, is skipped; other damage raises."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    _check_start(file.read(len(_MAGIC) + 1), name)
    for number in itertools.count(1):
        prefix = file.read(_PREFIX_BYTES)
        if len(prefix) < _PREFIX_BYTES:
            return
        arrival, count, length, checksum = _PREFIX.unpack_from(prefix)
        last, parts = prefix, None
        if _CHECK.pack(zlib.crc32(prefix[: _PREFIX.size])) == prefix[_PREFIX.size :]:
            if length > size - file.tell():
                return
            last = file.read(length)
            parts = _split(last, count) if zlib.crc32(last) == checksum else None
        if parts and math.isfinite(arrival):
            yield Record(arrival, parts)
        elif last.endswith(b"\0") and _only_zeros(file):
            return
        else:
            raise FileError(f"{name} is damaged at message {number}, which does not match its checksum")


def _check_start(start: bytes, name: str) -> None:
    if start[:-1] != _MAGIC:
        raise FileError(f"{name} is not a streamd recording")
    if start[-1] != VERSION:
        raise FileError(f"{name} has format {start[-1]}, and this release reads format {VERSION}; upgrade streamd")


def _split(body: bytes, count: int) -> list[memoryview] | None:
    if 8 * count > len(body):
        return None
    edges = list(itertools.accumulate(struct.unpack_from(f"<{count}Q", body), initial=8 * count))
    view = memoryview(body)
    return [view[start:stop] for start, stop in itertools.pairwise(edges)] if edges[-1] == len(body) else None


def _only_zeros(file: BinaryIO) -> bool:
    """A power cut can leave a file its full length, with the last blocks never written."""
    return not any(block.strip(b"\0") for block in iter(lambda: file.read(1 << 20), b""))
