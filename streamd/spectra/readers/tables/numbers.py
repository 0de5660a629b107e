"""The ways in which numbers are written, and so which separator and decimal mark a table has."""

import functools
import re
import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np

from streamd.errors import FileError
from streamd.spectra.readers.tables.text import Text

EMPTY, NUMBER, TEXT, ODD = range(4)
"""The kinds of cell. One that says that a value is missing is a NUMBER, NaN. An ODD one is a number written wrongly."""

_MISSING = re.compile(r"n/?a|null|none|\?|#n/a|#[\w/]+[!?]", re.IGNORECASE)
_NUMBERS = {
    mark: re.compile(rf"[-+]?(?=\{mark}?\d)([1-9]\d{{0,2}}([{other}'’ ]\d{{3}})+|\d*)(\{mark}\d*)?([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}
_ODD = re.compile(r"[(<>~≈]? ?[-+]?\d+([.,]\d+){1,2}([eE][-+]?\d+)? ?[)%-]?|\(\d+\)|\d+-")
_DATE = re.compile(r"\d+\.\d+\.\d+|\d+,\d+,\d+")
_SAMPLED = 20_000  # characters, from which the separator is told


def find_separator(lines: list[str], decimal: str | None) -> str:
    """The one that leaves the most cells as numbers. Tabs and the like are favoured, as names seldom hold them."""
    filled = list(filter(str.strip, lines))
    sample = filled[len(filled) // 4 :: 1 + sum(map(len, filled)) // _SAMPLED]
    shares = {each: _share(Text(sample, each)) * (1 if each in ", " else 1.9) for each in "\t;|, "}
    best = max(shares, key=shares.__getitem__)  # a file of one column gets a tab, which it lacks
    if best == "," and all(re.fullmatch(r"\s*[-+]?\d+(,\d+([eE][-+]?\d+)?)?\s*", line) for line in sample):
        firsts = [int(line.partition(",")[0]) for line in sample]
        if decimal is None and {np.sign(b - a) for a, b in pairwise(firsts)} not in ({1}, {-1}):
            raise FileError(f"{sample[0].strip()!r} could be one number or two; give --decimal comma or point")
        return "\t" if decimal == "," else best
    return best


def _share(sample: Text) -> float:
    rows = list(sample.rows())
    if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
        return 0
    cells = [cell for row in rows for cell in map(_plain, row) if cell]
    # Cut at its commas, `400,5 123,4` leaves `5 123`, which is not five thousand.
    return sum(bool(_marks(cell)) and not (sample.separator == "," and " " in cell) for cell in cells) / len(cells)


def _marks(cell: str) -> list[str]:
    """The decimal marks with which the cell is a number."""
    return [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)]


def find_mark(text: Text) -> str:
    """Cells that are numbers with one mark only decide. Headings may differ, so each row has little say."""
    votes: Counter[str] = Counter()
    doubt = None
    for index, row in zip(text.filled, text.rows(), strict=True):
        marked = [cell for cell in row if "." in cell or "," in cell]
        for cell in map(_plain, marked[:50]):
            marks = _marks(cell)
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks and ("," in cell or ("." in cell and text.separator == ";")):
                doubt = doubt or f"line {index + 1}: {cell!r}"
        if votes.total() > 200 or (index > 2000 and not doubt and text.separator == ","):
            break
    if doubt and not votes:
        raise FileError(f"{doubt} could have decimals or thousands; give --decimal point or comma")
    return max(".,", key=votes.__getitem__)


def _plain(cell: str) -> str:
    """With ordinary digits, spaces and minus signs."""
    return cell.strip() if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-").strip()


@functools.lru_cache(maxsize=4096)  # names and labels repeat
def parse_cell(cell: str, mark: str) -> tuple[float, int]:
    """Its value and its kind."""
    cell = _plain(cell)
    if _NUMBERS[mark].fullmatch(cell):
        return float(re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", ".")), NUMBER
    if re.fullmatch(r"[-+]?(nan|inf|infinity)", cell, re.IGNORECASE):
        return float(cell), NUMBER
    if not cell.strip("-–—"):
        return np.nan, EMPTY
    odd = _ODD.fullmatch(cell) and not _DATE.fullmatch(cell)
    return np.nan, NUMBER if _MISSING.fullmatch(cell) else ODD if odd else TEXT
