"""Writes CSV in which text stays text, whatever spreadsheet opens it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def write_csv(path: Path, header: Sequence[str], columns: Sequence[ArrayLike]) -> None:
    """Write columns of equal length, each of numbers, booleans or text."""
    write_blocks(path, header, [columns])


def write_blocks(path: Path, header: Sequence[str], blocks: Iterable[Sequence[ArrayLike]]) -> None:
    """Write a table that comes a few rows at a time, each block as its columns."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_text, header)) + "\n")
        for block in blocks:
            formats, columns = zip(*(_cells(np.asarray(column)) for column in block), strict=True)
            # One format a line is three times as fast as the csv module, which also prints float32's noise digits.
            file.writelines(map((",".join(formats) + "\n").__mod__, zip(*columns, strict=True)))


def _cells(column: np.ndarray) -> tuple[str, list]:
    if column.dtype.kind == "f":
        return "%.7g" if column.itemsize <= 4 else "%.12g", column.tolist()
    cells = column.tolist()
    if column.dtype.kind in "iub":
        return "%s", cells
    texts = {cell: _text(str(cell)) for cell in set(cells)}
    return "%s", [texts[cell] for cell in cells]


def _text(text: str) -> str:
    """An apostrophe before whatever a spreadsheet would run as a formula; RFC 4180's quotes where they are needed."""
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
