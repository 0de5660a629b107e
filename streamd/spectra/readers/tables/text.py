"""A file's lines, and what separates their cells."""

import csv
import re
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
_OPEN_QUOTE = re.compile(r'(^|[,;|\s])"([^"]|"")*$')


@dataclass(frozen=True)
class Text:
    """A line for each row, some of which may be blank. A space as the separator stands for any run of blanks."""

    lines: list[str]
    separator: str

    @cached_property
    def filled(self) -> list[int]:
        """The indices of the lines that hold something."""
        blanks = f' \t\xa0"{self.separator}'
        return [index for index, line in enumerate(self.lines) if line.strip(blanks)]

    def rows(self, cells: int = -1) -> Iterator[list[str]]:
        return (self.split(self.lines[index], cells) for index in self.filled)

    def split(self, line: str, cells: int = -1) -> list[str]:
        """Only the first `cells` are sure to be split."""
        if '"' not in line:
            return line.split(None if self.separator == " " else self.separator, cells)
        line = line.replace("\t", " ").strip(" ") if self.separator == " " else line
        try:
            return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        except csv.Error as error:
            raise FileError(f"it is not a table: {error}") from error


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
    lines = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n")).split("\n")
    return _join_quoted(lines) if '"' in text else lines


def _join_quoted(lines: list[str]) -> list[str]:
    """A quoted cell may run over several lines. Blank ones take their place, so that lines keep their numbers."""
    for first, line in enumerate(lines):
        last = first
        while line.count('"') % 2 and _OPEN_QUOTE.search(line):
            if (last := last + 1) == len(lines) or last - first > _MOST_LINES_A_CELL:
                raise FileError(f"line {first + 1} opens a quote that is not closed")
            line = lines[first] = f"{line} {lines[last]}"
            lines[last] = ""
    return lines
