"""Finds the files in a folder as an instrument finishes writing them."""

import contextlib
import time
from pathlib import Path

from streamd.errors import FileError
from streamd.spectra.readers.folders import reader_of

_Signature = tuple[int, int]


class Watcher:
    """A file is finished once its size and time have stood still for `settle` seconds.

    It polls, as notifications do not cross a network file system, which is where instruments often write.
    """

    def __init__(self, folder: Path, settle: float) -> None:
        if not folder.is_dir():
            raise FileError(f"{folder} is not a folder")
        self._folder, self._settle = folder, settle
        self._seen: dict[Path, tuple[_Signature, float | None]] = {}  # since when; None once it has been reported

    def finished(self) -> list[Path]:
        """The files that have been finished since the last call, oldest first. One that changes again comes again."""
        now, seen, ready = time.monotonic(), {}, []
        for path, signature in self._files().items():
            before, since = self._seen.get(path, (None, None))
            since = since if signature == before else now
            if since is not None and now - since >= self._settle and signature == before:
                ready.append((signature, path))
                since = None
            seen[path] = signature, since
        self._seen = seen
        return [path for _, path in sorted(ready, key=lambda each: (each[0][0], each[1]))]

    def _files(self) -> dict[Path, _Signature]:
        found = {}
        for path in self._folder.rglob("*"):
            if reader_of(path) and not any(part.startswith(".") for part in path.relative_to(self._folder).parts):
                with contextlib.suppress(FileNotFoundError):  # renamed since the listing
                    if path.is_file() and (status := path.stat()).st_size:
                        found[path] = status.st_mtime_ns, status.st_size
        return found
