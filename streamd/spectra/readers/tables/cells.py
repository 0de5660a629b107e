"""Delimited text to a grid of cells, whatever its separator and its way of writing numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from streamd.errors import FileError
from streamd.spectra.readers.tables.numbers import EMPTY, NUMBER, find_mark, find_separator, parse_cell
from streamd.spectra.readers.tables.text import Text, decode

_MOST_CELLS = 200_000_000
_BATCH = 20_000  # cells that are parsed together


@dataclass(frozen=True)
class Grid:
    """Arrays of (rows, columns).

    lines: (rows,), where each row stands in the file.
    """

    text: Text
    mark: str
    values: np.ndarray
    kinds: np.ndarray
    lines: np.ndarray

    def row(self, index: int) -> list[str]:
        _, cells = next(islice(self.text.rows(), index, None))
        return [cell.strip() for cell in cells] + [""] * (self.values.shape[1] - len(cells))

    def column(self, index: int) -> list[str]:
        return [row[index].strip() if index < len(row) else "" for _, row in self.text.rows(index + 1)]

    def complaint(self, row: int, column: int, problem: str) -> FileError:
        return FileError(f"line {self.lines[row]}, column {column + 1}: {self.row(row)[column][:40]!r} {problem}")


def read_grid(path: Path, decimal: str | None) -> Grid:
    lines = decode(path)
    text = Text(lines, find_separator(lines, decimal))
    mark, numbers, parsed, width = decimal or find_mark(text), [], [], 0
    for batch, rows in _batches(text):
        numbers += batch
        if len(numbers) * (width := max(width, len(rows[0]))) > _MOST_CELLS:
            raise FileError(f"tables may have {_MOST_CELLS:,} cells at most; save it as .npz")
        parsed.append(_parse(np.array(rows, object), mark))
    values, kinds, start = np.empty((len(numbers), width)), np.full((len(numbers), width), EMPTY, np.uint8), 0
    while parsed:  # let go of each batch as it is copied
        some, their_kinds = parsed.pop(0)
        place = np.s_[start : start + len(some), : some.shape[1]]
        values[place[0]], start = np.nan, start + len(some)
        values[place], kinds[place] = some, their_kinds
    return Grid(text, mark, values, kinds, np.array(numbers))


def _batches(text: Text) -> Iterator[tuple[list[int], list[list[str]]]]:
    """Lines' numbers, and their rows padded to one length."""
    numbers: list[int] = []
    rows: list[list[str]] = []
    width = 0
    for number, row in text.rows():
        if rows and len(rows) * max(width, len(row)) > _BATCH:
            yield numbers, _padded(rows, width)
            numbers, rows, width = [], [], 0
        numbers.append(number)
        rows.append(row)
        width = max(width, len(row))
    if rows:
        yield numbers, _padded(rows, width)


def _padded(rows: list[list[str]], width: int) -> list[list[str]]:
    return [row if len(row) == width else row + [""] * (width - len(row)) for row in rows]


def _parse(cells: np.ndarray, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """Values and kinds. Most of a table is plain numbers, so it is halved until the parts are, or are small."""
    flat = cells.ravel().tolist()
    if (values := _plain_numbers(flat, mark)) is not None:
        return values.reshape(cells.shape), np.full(cells.shape, NUMBER, np.uint8)
    if cells.shape[1] == 1 or cells.size <= 32:
        parsed = {cell: parse_cell(cell, mark) for cell in set(flat)}
        both = np.array([parsed[cell] for cell in flat]).reshape(*cells.shape, 2)
        return both[..., 0], both[..., 1].astype(np.uint8)
    left, right = (_parse(half, mark) for half in np.array_split(cells, 2, axis=1))
    return np.hstack([left[0], right[0]]), np.hstack([left[1], right[1]])


def _plain_numbers(cells: list[str], mark: str) -> np.ndarray | None:
    try:
        values = np.fromiter(map(float, cells if mark == "." else (each.replace(",", ".") for each in cells)), float)
    except ValueError:
        return None
    whole = "".join(cells)
    return None if "_" in whole or (mark == "," and "." in whole) else values  # Python reads the name 1_2 as 12
