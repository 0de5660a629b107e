"""Files to Frames.

A reader is a module with a function `frames(path, options)`, and one entry in `READERS`.
"""

import logging
import os
import pkgutil
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from streamd.errors import FileError, InputError
from streamd.spectra.frame import Frame
from streamd.spectra.readers.join import join
from streamd.spectra.readers.options import ReadOptions, parse_options

READERS = {
    "streamd.spectra.readers.fits:frames": (".fits", ".fit", ".fts", ".fits.gz", ".fits.fz"),
    "streamd.spectra.readers.arrays:frames": (".npy", ".npz"),
}
"""Each reader, which is imported when first needed, and the suffixes that it takes."""

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_NOT_DATA = re.compile(r"[.~]|(readme|licen[cs]e)\b|__MACOSX$", re.IGNORECASE)


def read(paths: Paths, **options: Any) -> Iterator[Frame]:
    """The Frames in a file, a folder or several of either, one at a time. `ReadOptions` lists the options."""
    chosen = parse_options(options)
    found = files(paths)
    return _number_repeats(frame for path in found for frame in _frames(path, chosen))


def read_together(paths: Paths, **options: Any) -> Frame:
    """All rows in one Frame, for training. Of a file that is split into parts, the default is to take `train`."""
    frames = [each for each in read(paths, **options) if options.get("part") or each.meta.get("part") != "test"]
    return join(frames)


def files(paths: Paths) -> list[Path]:
    """The files that `read` opens, in order."""
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(each) for each in paths]
    if not given:
        raise FileError("no files were given")
    return [file for path in given for file in _files_at(path)]


def _files_at(path: Path) -> list[Path]:
    if path.is_dir():
        return _files_in(path)
    if not path.exists():
        raise FileError(f"{path} does not exist")
    if _reader(path) is None:
        raise FileError(f"{path} is not a kind of file that streamd reads: {_suffixes()}")
    return [path]


def _files_in(folder: Path) -> list[Path]:
    """The files of the commonest kind, at any depth: beside its data, a folder often holds plots or notes."""
    kinds = {path: kind for path in _walk(folder) if (kind := _reader(path))}
    if not kinds:
        raise FileError(f"{folder} holds no file that streamd reads: {_suffixes()}")
    counts = Counter(kinds.values())
    commonest = max(READERS, key=counts.__getitem__)
    if others := [path for path, kind in kinds.items() if kind != commonest]:
        logging.getLogger("streamd").warning(
            "%s: leaving out %d of another kind of file, such as %s", folder, len(others), others[0].name
        )
    return [path for path, kind in kinds.items() if kind == commonest]


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=_natural_order):
        if not _NOT_DATA.match(path.name):
            yield from _walk(path) if path.is_dir() else [path]


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    """Puts run2 before run10."""
    pieces = re.split(r"(\d+)", path.name.casefold())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name


def _reader(path: Path) -> str | None:
    return next((reader for reader, suffixes in READERS.items() if path.name.lower().endswith(suffixes)), None)


def _suffixes() -> str:
    return " ".join(suffix for suffixes in READERS.values() for suffix in suffixes)


def _frames(path: Path, options: ReadOptions) -> Iterator[Frame]:
    """A reader says what is wrong, and this says with which file."""
    try:
        if path.stat().st_size == 0:
            raise FileError("the file is empty")
        yield from pkgutil.resolve_name(str(_reader(path)))(path, options)
    except (FileError, InputError) as error:
        raise FileError(f"{path}: {error}") from error
    except OSError as error:
        raise FileError(f"{path}: {error.strerror or error}") from error


def _number_repeats(frames: Iterator[Frame]) -> Iterator[Frame]:
    """A raster that is repeated keeps its id in the files. Each pass gets its own, so that none overwrites another."""
    last: dict[str, tuple[int, str]] = {}
    repeats: Counter[str] = Counter()
    for frame in frames:
        if "slit" in frame.meta:
            scan, slit, date = frame.meta["scan"], frame.meta["slit"], frame.meta.get("date", "")
            if scan in last and slit <= last[scan][0] and (not date or date > last[scan][1]):
                repeats[scan] += 1
            last[scan] = slit, date
            if repeats[scan]:
                frame.meta["scan"] = f"{scan}-{repeats[scan] + 1}"
        yield frame
