"""Delimited text to a grid of cells, whatever its separator and its way of writing numbers."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np

from streamd.errors import FileError

EMPTY, NUMBER, TEXT = 0, 1, 2

_MOST_BYTES = 1 << 30
_MOST_CELLS = 200_000_000
_SEPARATORS = "\t;|, "
_MISSING = re.compile(r"n/?a|null|none|\?|#[\w/]+[!?]?", re.IGNORECASE)
_NUMBERS = {
    mark: re.compile(rf"[-+]?(?=\{mark}?\d)([1-9]\d{{0,2}}([{other}'’ ]\d{{3}})+|\d*)(\{mark}\d*)?([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Text:
    """The lines of a file, and what separates their cells."""

    lines: list[str]
    separator: str

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that holds something, after the number of its line."""
        reader = _reader(self.lines, self.separator)
        try:
            yield from ((reader.line_num, row) for row in reader if any(map(str.strip, row)))  # type: ignore[attr-defined]
        except csv.Error as error:
            raise FileError(f"it is not a table: {error}") from error


@dataclass(frozen=True)
class Grid:
    """Arrays of (rows, columns). A cell that says that a value is missing is a NUMBER, with the value NaN.

    lines: (rows,), where each row stands in the file.
    """

    text: Text
    values: np.ndarray
    kinds: np.ndarray
    lines: list[int]

    def row(self, index: int) -> list[str]:
        cells = next(row for line, row in self.text.rows() if line == self.lines[index])
        return [cell.strip() for cell in cells] + [""] * (self.values.shape[1] - len(cells))

    def column(self, index: int) -> np.ndarray:
        return np.array([row[index].strip() if index < len(row) else "" for _, row in self.text.rows()])

    def complaint(self, row: int, column: int, problem: str) -> FileError:
        return FileError(f"line {self.lines[row]}, column {column + 1}: {self.row(row)[column][:40]!r} {problem}")


def decode(path: Path) -> list[str]:
    if path.stat().st_size > _MOST_BYTES:
        raise FileError("tables may have 1 GiB at most; save it as .npz")
    raw = path.read_bytes()
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise FileError("it is a spreadsheet's own format; save the sheet as CSV")
    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    match = charset_normalizer.from_bytes(raw, cp_isolation=encodings, threshold=1).best()
    if match is None or "\0" in str(match):
        raise FileError("it is not text; save it as CSV in UTF-8")
    return re.split(r"\r\n?|\n", str(match))


def read_grid(path: Path, decimal: str | None) -> Grid:
    lines = decode(path)
    filled = [line for line in lines if line.strip()]
    sample = filled[len(filled) // 4 :: 1 + len(filled) * max(map(len, filled), default=0) // 20_000]
    text = Text(lines, _separator(sample, decimal))
    mark = decimal or _decimal_mark(text)
    parsed = [(line, *_parse(row, mark)) for line, row in text.rows()]
    shape = len(parsed), max((len(numbers) for _, numbers, _ in parsed), default=0)
    if shape[0] * shape[1] > _MOST_CELLS:
        raise FileError(f"tables may have {_MOST_CELLS:,} cells at most; save it as .npz")
    values, kinds = np.full(shape, np.nan), np.full(shape, EMPTY, np.uint8)
    for i, (_, numbers, kind) in enumerate(parsed):
        values[i, : len(numbers)], kinds[i, : len(numbers)] = numbers, kind
    return Grid(text, values, kinds, [line for line, _, _ in parsed])


def _reader(lines: list[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip(" ") for line in lines]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(sample: list[str], decimal: str | None) -> str:
    """The one that leaves the largest share of cells as numbers. A file of one column gets one that it lacks."""

    def share(separator: str) -> float:
        rows = [row for _, row in Text(sample, separator).rows()]
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            return 0
        cells = [cell for row in rows for cell in map(_plain, row) if cell]
        return sum(any(number.fullmatch(cell) for number in _NUMBERS.values()) for cell in cells) / len(cells)

    shares = {separator: share(separator) for separator in _SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    if best == "," and all(re.fullmatch(r"\s*[-+]?\d+(,\d+([eE][-+]?\d+)?)?\s*", line) for line in sample):
        firsts = np.diff([int(line.partition(",")[0]) for line in sample])
        if decimal is None and not ((firsts > 0).all() or (firsts < 0).all()):
            raise FileError(f"{sample[0].strip()!r} could be one number or two; give --decimal comma or point")
        return "\t" if decimal == "," else best
    return best


def _decimal_mark(text: Text) -> str:
    """Cells that are numbers with one mark only decide for the file."""
    votes: Counter[str] = Counter()
    doubt = None
    for line, row in text.rows():
        for cell in map(_plain, row):
            marks = [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks and ("," in cell or ("." in cell and text.separator == ";")):
                doubt = doubt or f"line {line}: {cell!r}"
        if votes.total() > 200 or (line > 200 and not doubt and text.separator == ","):
            break
    if doubt and not votes:
        raise FileError(f"{doubt} could have decimals or thousands; give --decimal point or comma")
    return max(".,", key=votes.__getitem__)


def _plain(cell: str) -> str:
    """With ordinary digits, spaces and minus signs."""
    return cell.strip() if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-").strip()


def _parse(row: list[str], mark: str) -> tuple[np.ndarray, np.ndarray | int]:
    """A row's values and kinds."""
    whole = "".join(row)
    if "_" not in whole and (mark == "." or "." not in whole):  # Python reads the name 1_2 as 12
        try:
            return np.array(row if mark == "." else [cell.replace(",", ".") for cell in row], float), NUMBER
        except ValueError:
            pass
    if len(row) > 32:  # most of a long row is plain, so look for the part that is not
        halves = [_parse(half, mark) for half in (row[: len(row) // 2], row[len(row) // 2 :])]
        return np.hstack([values for values, _ in halves]), np.hstack([np.full(len(v), k) for v, k in halves])
    values, kinds = zip(*(parse_cell(cell, mark) for cell in row), strict=True)
    return np.array(values), np.array(kinds)


def parse_cell(cell: str, mark: str) -> tuple[float, int]:
    cell = _plain(cell)
    if _NUMBERS[mark].fullmatch(cell):
        return float(re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", ".")), NUMBER
    if re.fullmatch(r"[-+]?(nan|inf|infinity)", cell, re.IGNORECASE):
        return float(cell), NUMBER
    return np.nan, EMPTY if not cell.strip("-–—") else NUMBER if _MISSING.fullmatch(cell) else TEXT
