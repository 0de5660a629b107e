"""A file's lines, and what separates their cells."""

import csv
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import charset_normalizer

from streamd.errors import FileError

_MOST_BYTES = 1 << 30
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # the last fits nearly any bytes, so it is the last resort
_MOST_LINES_A_CELL = 10


@dataclass(frozen=True)
class Text:
    """A space as the separator stands for any run of blanks."""

    lines: list[str]
    separator: str

    def rows(self, cells: int = -1) -> Iterator[tuple[int, list[str]]]:
        """Each row that holds something, after the number of its line. Only its first `cells` are sure to be split."""
        if self._has_quotes:
            return ((number, row) for number, row in self._unquote() if any(map(str.strip, row)))
        blanks, separator = f" \t\xa0{self.separator}", None if self.separator == " " else self.separator
        return ((i, line.split(separator, cells)) for i, line in enumerate(self.lines, 1) if line.strip(blanks))

    @cached_property
    def _has_quotes(self) -> bool:
        return any('"' in line for line in self.lines)

    def _unquote(self) -> Iterator[tuple[int, list[str]]]:
        lines = [line.replace("\t", " ").strip(" ") for line in self.lines] if self.separator == " " else self.lines
        reader, first = csv.reader([*lines, ""], delimiter=self.separator, skipinitialspace=True), 1
        try:
            for row in reader:
                if reader.line_num - first > _MOST_LINES_A_CELL or first <= len(lines) < reader.line_num:
                    raise csv.Error
                yield first, row
                first = reader.line_num + 1
        except csv.Error as error:
            raise FileError(f"line {first} opens a quote that is not closed") from error


def decode(path: Path) -> list[str]:
    if path.stat().st_size > _MOST_BYTES:
        raise FileError("tables may have 1 GiB at most; save it as .npz")
    raw = path.read_bytes()
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise FileError("it is a spreadsheet's own format; save the sheet as CSV")
    matches = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=100)
    text = str(min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default="\0"))
    if "\0" in text:
        raise FileError("it is not text; save it as CSV in UTF-8")
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").split("\n")
