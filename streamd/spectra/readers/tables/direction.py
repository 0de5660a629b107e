"""Tells whether a table's traces are its rows or its columns."""

import re

import numpy as np

from streamd.errors import FileError
from streamd.spectra.readers.tables.block import Block
from streamd.spectra.readers.tables.series import FEWEST_SAMPLES, is_axis, is_count, is_even, is_monotonic
from streamd.spectra.readers.tables.words import role


def find_direction(block: Block) -> str:
    """Whether each trace is one of the `rows` or one of the `columns`."""
    values = block.values[:, block.numeric]
    headings = [block.headings[column] for column in block.numeric]
    if len(values) == 1 or values.shape[1] == 1:
        return "rows" if len(values) == 1 else "columns"
    ends = (block.trimmed((slice(None), block.numeric[i])) for i in (0, -1))
    runs_down = any(is_even(end) and not is_count(end) for end in ends)
    named_down = any(role(heading) == "axis" for heading in headings if not re.match(r"[xX]\d", heading))
    across = block.positions([i for i in block.numeric if not re.match(r"[^\W\dxX]", block.headings[i])])
    across = across[np.isfinite(across)]
    runs_across = len(across) >= FEWEST_SAMPLES and is_axis(across) and not is_count(across)
    if (runs_down or named_down) != runs_across:
        return "rows" if runs_across else "columns"
    if not runs_across:
        if any(role(heading) in ("labels", "groups") for heading in block.headings):
            return "rows"
        if (direction := _by_smoothness(values, bool(block.worded))) is not None:
            return direction
    raise FileError(
        f"its {len(values)} rows or {values.shape[1]} columns could be the traces; give --traces rows or columns"
    )


def _by_smoothness(values: np.ndarray, rows_are_named: bool) -> str | None:
    """Along a trace, neighbours are far more alike than samples taken at random. From trace to trace they are not."""
    down, across = _disorder(values[:, 1:-1] if values.shape[1] > 4 else values), _disorder(values[:, 1:-1].T)
    if min(down, across) < 0.5 * max(down, across):
        return "columns" if down < across else "rows"
    if rows_are_named or values.shape[1] >= 10 * len(values):
        return "rows"
    narrow = values.shape[1] < FEWEST_SAMPLES and (len(values) >= FEWEST_SAMPLES or is_monotonic(values[:, 0]))
    return "columns" if narrow or (len(values) >= 10 * values.shape[1] and down <= across) else None


def _disorder(values: np.ndarray) -> float:
    """How much neighbouring rows differ, over how much they would if shuffled: 1 where order means nothing."""
    if len(values) < FEWEST_SAMPLES:
        return 1
    values = np.nan_to_num(values[:, :: 1 + values.size // 1_000_000], posinf=0, neginf=0)
    shuffled = np.abs(np.diff(np.random.default_rng(0).permutation(values), axis=0)).sum()
    return np.abs(np.diff(values, axis=0)).sum() / shuffled if shuffled else 1
