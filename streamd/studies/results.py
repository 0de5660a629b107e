"""The directory in which a study leaves its files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamd.errors import FileError


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FileError(f"{folder} is a file; give a directory")


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield an empty directory, whose files move into `folder` if the block succeeds. Its other files stay."""
    check_folder(folder)
    place = folder.resolve()
    nearest = next(each for each in (place, *place.parents) if each.is_dir())
    with tempfile.TemporaryDirectory(prefix=f".{place.name}.", dir=nearest) as draft:
        yield Path(draft)
        place.mkdir(parents=True, exist_ok=True)
        for file in Path(draft).iterdir():
            file.replace(place / file.name)
