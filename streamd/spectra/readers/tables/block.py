"""Finds the numbers of a table among its titles, headings and notes, and the way that its traces run."""

import re
from dataclasses import dataclass

import numpy as np

from streamd.errors import FileError
from streamd.spectra.readers.tables.cells import EMPTY, NUMBER, TEXT, Grid
from streamd.spectra.readers.tables.words import role

_FEWEST_SAMPLES = 8  # a shorter run of numbers says nothing about whether it is a trace or an axis
_MOST_HEADINGS = 6


@dataclass(frozen=True)
class Block:
    """The rows of a grid that hold data.

    numeric: the columns that hold numbers, or that have a heading and nothing else.
    worded: the columns that hold text.
    above: the rows just above the data, any of which may be headings.
    headings: the one of those that names the columns, or blanks.
    """

    grid: Grid
    rows: slice
    numeric: list[int]
    worded: list[int]
    above: list[list[str]]
    headings: list[str]

    @property
    def values(self) -> np.ndarray:
        return self.grid.values[self.rows]

    def words(self, column: int) -> np.ndarray:
        """A column as text. A spreadsheet may have saved the label 1 as 1.0."""
        return np.array([re.sub(r"^(\d+)[.,]0+(e\+0+)?$", r"\1", cell) for cell in self.grid.column(column)[self.rows]])

    def trimmed(self, index: tuple[int | slice | list[int], int | slice | list[int]]) -> np.ndarray:
        """A row or a column, less the empty cells at its end."""
        filled = np.flatnonzero(self.grid.kinds[self.rows][index] != EMPTY)
        return self.values[index][: filled[-1] + 1 if len(filled) else 0]


def find_block(grid: Grid) -> Block:
    numbers, texts = grid.kinds == NUMBER, grid.kinds == TEXT
    counts = numbers.sum(axis=1)
    if not counts.any():
        raise FileError("it holds no numbers")
    likely = (counts > 0) & (3 * counts >= texts.sum(axis=1))
    likely[: np.argmax(likely) + (likely.sum() > 1)] = False  # the first may be headings
    is_numeric = numbers[likely].sum(axis=0) > texts[likely].sum(axis=0)
    rows = _data_rows(grid, is_numeric)
    above = [grid.row(i) for i in range(max(0, rows.start - _MOST_HEADINGS), rows.start)]
    headings = _headings(above, is_numeric)
    has_words = texts[rows].any(axis=0) & ~is_numeric
    named = np.array([bool(heading) for heading in headings])
    numeric = np.flatnonzero(~has_words & (numbers[rows].any(axis=0) | named)).tolist()
    return Block(grid, rows, numeric, np.flatnonzero(has_words).tolist(), above, headings)


def _data_rows(grid: Grid, is_numeric: np.ndarray) -> slice:
    """The run of rows with the most numbers. Other numbers are refused, unless they are too few to be data."""
    counts, faults = (grid.kinds[:, is_numeric] == NUMBER).sum(axis=1), (grid.kinds == TEXT) & is_numeric
    clean = ~faults.any(axis=1)
    runs = np.flatnonzero(np.diff(np.r_[False, clean, False])).reshape(-1, 2)
    if not counts[clean].any():
        raise FileError("it holds no rows of numbers")
    start, stop = max(runs.tolist(), key=lambda run: counts[run[0] : run[1]].sum())
    width = counts[start:stop].max()
    while not counts[start] and not (start and (grid.kinds[start] == TEXT).any() and counts[start + 1]):
        start += 1  # below headings, a name without numbers is an empty trace; anything else is a title
    for row in np.flatnonzero(~clean):
        beyond = slice(0, row) if row < start else slice(row, None)
        parted = (clean[beyond] & (2 * counts[beyond] > width)).any()
        if parted or (row in (start - 1, stop) and _is_spoilt(grid, row, faults[row], counts[row], width)):
            raise grid.complaint(row, int(faults[row].argmax()), "stands among numbers, but is not one")
    if stop - start > 1 and counts[start] == 1 < counts[start + 1] and grid.kinds[start, 0] == NUMBER:
        alone = grid.values[start, 0] == stop - start - 1  # some programs begin with the number of points
        return slice(start + int(alone), stop)
    return slice(start, stop)


def _is_spoilt(grid: Grid, row: int, faults: np.ndarray, count: int, width: int) -> bool:
    """Whether a row beside the data is data with a mistake in it, and not headings or a note."""
    if faults.sum() != 1 or count + 1 < width:
        return False
    cell = grid.row(row)[faults.argmax()]
    if role(cell) or is_axis(grid.values[row][grid.kinds[row] == NUMBER]):
        return False
    return bool(re.match(r"(\D+\s|[<>~≈])?[-+]?\d[\d.,]*(\s?\D{1,4})?$", cell)) or (
        count > 2 and not re.match("mean|average|sum|total", cell, re.IGNORECASE)
    )


def _headings(above: list[list[str]], is_numeric: np.ndarray) -> list[str]:
    """Of the rows that span the table, the one that says most: not a title, units or the names of groups."""

    def worth(row: list[str]) -> tuple[bool, int, bool]:
        cells = {cell for cell, numeric in zip(row, is_numeric, strict=True) if cell and numeric}
        roles = [role(cell) for cell in row if cell]
        annotates = bool(row[0]) and is_numeric[0] and roles[0] in ("labels", "groups") and len(above) > 1
        return not annotates, len(cells), any(role(cell) == "axis" and len(cell) > 3 for cell in row)

    wide = [row for row in above if 2 * np.count_nonzero(np.array(row)[is_numeric]) >= is_numeric.sum()]
    spanning = [row for row in wide if np.count_nonzero(row) > 1 or is_numeric.sum() == 1 or role("".join(row))]
    if not spanning:
        return [""] * len(is_numeric)
    best = max(reversed(spanning), key=worth)
    if not best[np.flatnonzero(is_numeric)[-1]] and is_numeric[1:].all() and not is_numeric[0] and best[0]:
        return ["", *best[:-1]]  # R leaves out the heading of its row names
    return best


def is_monotonic(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        steps = np.diff(values)
    return len(values) > 1 and bool(np.isfinite(values).all() and ((steps > 0).all() or (steps < 0).all()))


def is_even(values: np.ndarray) -> bool:
    """Whether nearly all values lie on a ramp, as no measurement does. A few mistakes do not hide an axis."""
    finite = values[np.isfinite(values)]
    if len(finite) < 4:
        return False
    lag = max(1, len(finite) // 50)  # over one step, rounding may matter
    steps = finite[lag:] - finite[:-lag]
    return bool(np.mean(np.abs(steps - np.median(steps)) < 0.05 * np.abs(np.median(steps))) > 0.9)


def is_axis(values: np.ndarray) -> bool:
    return is_monotonic(values) and (len(values) >= _FEWEST_SAMPLES or is_even(values))


def is_count(values: np.ndarray) -> bool:
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def heading_numbers(headings: list[str]) -> np.ndarray:
    """The number in each of `400.5`, `400,5 nm` and `X400.5`, and NaN for a heading that is not of that kind."""
    found = [re.fullmatch(r"[^\d-]*(-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)(?:\D*|\s*cm-1)", each) for each in headings]
    return np.array([float(match[1].replace(",", ".")) if match else np.nan for match in found])


def find_direction(block: Block) -> str:
    """Whether each trace is one of the `rows` or one of the `columns`."""
    values = block.values[:, block.numeric]
    headings = [block.headings[column] for column in block.numeric]
    if len(values) == 1 or values.shape[1] == 1:
        return "rows" if len(values) == 1 else "columns"
    ends = (block.trimmed((slice(None), block.numeric[i])) for i in (0, -1))
    runs_down = any(is_even(end) and not is_count(end) for end in ends)
    named_down = any(role(heading) == "axis" for heading in headings if not re.match(r"[xX]\d", heading))
    across = heading_numbers([heading for heading in headings if not re.match(r"[^\W\dxX]", heading)])
    across = across[np.isfinite(across)] if any(headings) else values[0, 1:]
    runs_across = len(across) >= _FEWEST_SAMPLES and is_axis(across) and not is_count(across)
    runs_across &= any(headings) or is_even(across)
    if (runs_down or named_down) != runs_across:
        return "rows" if runs_across else "columns"
    if not runs_across:
        if any(role(heading) in ("labels", "groups") for heading in block.headings):
            return "rows"
        if (direction := _by_smoothness(values, bool(block.worded))) is not None:
            return direction
    raise FileError(
        f"its {values.shape[0]} rows or its {values.shape[1]} columns could be the traces; give --traces rows or columns"
    )


def _by_smoothness(values: np.ndarray, rows_are_named: bool) -> str | None:
    """Along a trace, neighbours are far more alike than samples taken at random. From trace to trace they are not."""
    down, across = _disorder(values[:, 1:-1] if values.shape[1] > 4 else values), _disorder(values[:, 1:-1].T)
    if min(down, across) < 0.5 * max(down, across):
        return "columns" if down < across else "rows"
    if rows_are_named or values.shape[1] >= 10 * len(values):
        return "rows"
    narrow = values.shape[1] < _FEWEST_SAMPLES and (len(values) >= _FEWEST_SAMPLES or is_monotonic(values[:, 0]))
    return "columns" if narrow or (len(values) >= 10 * values.shape[1] and down <= across) else None


def _disorder(values: np.ndarray) -> float:
    """How much neighbouring rows differ, over how much they would if shuffled: 1 where order means nothing."""
    if len(values) < _FEWEST_SAMPLES:
        return 1
    values = np.nan_to_num(values[:, :: 1 + values.size // 1_000_000], posinf=0, neginf=0)
    shuffled = np.abs(np.diff(np.random.default_rng(0).permutation(values), axis=0)).sum()
    return np.abs(np.diff(values, axis=0)).sum() / shuffled if shuffled else 1
