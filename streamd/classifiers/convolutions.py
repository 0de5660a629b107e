"""How often a trace answers to each of many small, fixed filters, after MiniRocket (Dempster, Schmidt and Webb).

A filter has nine taps, of which three are 2 and the rest -1, spread out by a dilation. A feature counts the points
at which its answer is above a level. Ours count within each of a few zones, as place matters in a spectrum.
"""

from itertools import combinations

import numpy as np

from streamd.jit import inline, kernel

_TAPS = 9
_RAISED = np.array(list(combinations(range(_TAPS), 3)))
FILTERS = len(_RAISED)


def dilations(points: int, count: int) -> np.ndarray:
    """Up to `count`, from 1 to that of a filter as long as the trace."""
    return np.unique(np.geomspace(1, max((points - 1) // (_TAPS - 1), 1), count).astype(np.int64))


@inline
def _spread(trace: np.ndarray, dilation: int, taps: np.ndarray) -> None:
    """Fills (taps + 1, points) with what each tap sees, and their sum. The end points are repeated beyond the ends."""
    points = len(trace)
    taps[_TAPS] = 0
    for tap in range(_TAPS):
        for i in range(points):
            value = trace[min(max(i + (tap - _TAPS // 2) * dilation, 0), points - 1)]
            taps[tap, i] = np.float32(3) * value
            taps[_TAPS, i] += value


@inline
def _answer(taps: np.ndarray, which: int, out: np.ndarray) -> None:
    a, b, c, total = taps[_RAISED[which, 0]], taps[_RAISED[which, 1]], taps[_RAISED[which, 2]], taps[_TAPS]
    for i in range(len(out)):
        out[i] = a[i] + b[i] + c[i] - total[i]


@kernel
def answers(traces: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """(n, points) to (n, dilations, filters, points)."""
    n, points = traces.shape
    result, taps = np.empty((n, len(spreads), FILTERS, points), np.float32), np.empty((_TAPS + 1, points), np.float32)
    for row in range(n):
        for at in range(len(spreads)):
            _spread(traces[row], spreads[at], taps)
            for which in range(FILTERS):
                _answer(taps, which, result[row, at, which])
    return result


@kernel
def counts(traces: np.ndarray, spreads: np.ndarray, levels: np.ndarray, zones: int) -> np.ndarray:
    """(n, points) and levels (dilations, filters, levels) to (n, features)."""
    n, points = traces.shape
    result = np.empty((n, levels.size * zones), np.float32)
    taps, answer = np.empty((_TAPS + 1, points), np.float32), np.empty(points, np.float32)
    for row in range(n):
        feature = 0
        for at in range(len(spreads)):
            _spread(traces[row], spreads[at], taps)
            for which in range(FILTERS):
                _answer(taps, which, answer)
                for zone in range(zones):
                    within = answer[zone * points // zones : (zone + 1) * points // zones]
                    for level in levels[at, which]:
                        above = np.float32(0)
                        for i in range(len(within)):
                            above += np.float32(within[i] > level)
                        result[row, feature] = above
                        feature += 1
    return result
