"""Gathers spots into lanes, and follows each lane down the gel."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal

from streamd.errors import FileError
from streamd.spectra.readers.gels.spots import Spots, find_spots
from streamd.spectra.readers.gels.view import View

_CLEAR = 0.15  # of the usual lane's contrast: enough for a lane anywhere
_FAINT = 0.05  # enough for one in step with its neighbours
_ABOVE_NOISE = 2.5
_LEANS = (np.linspace(-0.22, 0.22, 45), np.linspace(-0.2, 0.2, 21), np.linspace(-0.08, 0.08, 17))


@dataclass(frozen=True)
class Course:
    """Where the lanes run in a View. along: (points,). across: (lanes, points)."""

    along: np.ndarray
    across: np.ndarray
    width: float


def best_view(views: list[View]) -> tuple[View, Spots]:
    """The one whose spots have most weight, once their shapes are looked at."""

    def merit(trial: tuple[View, Spots]) -> float:
        view, spots = trial
        return view.prior * (spots.weight**0.75).sum()

    return max(((view, find_spots(view)) for view in views), key=merit)


def find_lanes(view: View, spots: Spots, count: int | None, points: int) -> Course:
    if spots.weight.max(initial=0) < _ABOVE_NOISE * view.noise:
        raise FileError("no lanes were found in it; if it shows a gel, give --crop, and --bands or --direction")
    lean = _Lean(spots, view)
    places = spots.across - lean.shift(spots.across, spots.along)
    centres = _choose(spots, places, view, count)
    near = np.abs(places - centres[:, None]) < 0.5 * view.width
    weights = near * spots.weight
    good = weights.max(axis=0) > 0.1 * np.median(weights.max(axis=1)[weights.any(axis=1)])
    along = np.linspace(*_ends(view, spots, good, centres), points)
    across = [
        centre + _wander(spots.along, places - centre, weight, along, view)
        for centre, weight in zip(centres, weights, strict=True)
    ]
    straight = np.array(across)
    bent = straight + lean.shift(straight + lean.shift(straight, along), along)
    return Course(along, bent, float(np.average(spots.width[good], weights=spots.weight[good])))


class _Lean:
    """What all lanes share: a slope, a fanning out and a bow. They are chosen to pile the spots up most sharply."""

    def __init__(self, spots: Spots, view: View) -> None:
        self._length, self._breadth = view.picture.shape
        self._middle = [np.average(each, weights=spots.weight) for each in (spots.across, spots.along)]
        self._amounts = np.zeros(len(_LEANS))
        for kind in [*range(len(_LEANS))] * 2:
            scores = [self._sharpness(kind, amount, spots, view) for amount in _LEANS[kind]]
            self._amounts[kind] = _LEANS[kind][np.argmax(scores)]

    def shift(self, across: np.ndarray, along: np.ndarray) -> np.ndarray:
        slope, fan, bow = self._amounts
        x, y = across - self._middle[0], along - self._middle[1]
        return y * (slope + fan * x / self._breadth + bow * y / self._length)

    def _sharpness(self, kind: int, amount: float, spots: Spots, view: View) -> float:
        self._amounts[kind] = amount
        pile = _pile(spots.across - self.shift(spots.across, spots.along), spots.weight, view)
        return float(pile @ pile) * (1 - 0.6 * np.abs(self._amounts).sum())  # few spots can line up by chance


def _pile(places: np.ndarray, weights: np.ndarray, view: View) -> np.ndarray:
    """The spots' weights, summed along the run, with a pixel to spare at either end."""
    breadth = view.picture.shape[1]
    counts = np.histogram(places + 1, breadth + 2, (-0.5, breadth + 1.5), weights=weights**0.75)[0]
    return ndimage.gaussian_filter1d(counts, view.width / 7, mode="constant")


def _choose(spots: Spots, places: np.ndarray, view: View, count: int | None) -> np.ndarray:
    """The lanes' centres, from left to right."""
    pile = np.pad(_pile(places, spots.weight, view), 1)
    centres = signal.find_peaks(pile, distance=max(1, 0.8 * view.width))[0] - 2.0
    members = np.abs(places - centres[:, None]) < 0.3 * view.width
    brightest, strength = (members * spots.weight).max(axis=1), np.sqrt(members @ spots.weight**2)
    usual = brightest.max()
    for _ in range(4):
        usual = np.median(brightest[brightest >= _CLEAR * usual])
    visible = strength >= _ABOVE_NOISE * view.noise
    clear = _spaced(centres, pile[centres.astype(int) + 2] * (visible & (strength >= _CLEAR * usual)), view.width)
    between = (centres > centres[clear].min()) & (centres < centres[clear].max())
    forgiven = between & ((members * spots.lenient).max(axis=1) >= max(_CLEAR * usual, _ABOVE_NOISE * view.noise))
    chosen = _in_step(centres, clear, forgiven | (visible & (strength >= _FAINT * usual)), view.width)
    if count is None or count == chosen.sum():
        return centres[chosen]
    if count < chosen.sum():
        return np.sort(centres[np.argsort(-strength * chosen)[:count]])
    return _make_up(centres, chosen, strength, count, view)


def _pitch(centres: np.ndarray, width: float) -> float:
    """The distance from one well to the next, some of which may be empty."""
    gaps = np.diff(centres)
    close = gaps[gaps < 2.2 * width]
    return float(np.median(close)) if len(close) else 1.4 * width


def _spaced(centres: np.ndarray, merit: np.ndarray, width: float) -> np.ndarray:
    """Those with merit, less any that crowds a better one."""
    room, kept = 0.68 * _pitch(centres[merit > 0], width), np.zeros(len(centres), bool)
    for lane in np.argsort(-merit)[: np.count_nonzero(merit)]:
        kept[lane] = (np.abs(centres[kept] - centres[lane]) >= room).all()
    return kept


def _in_step(centres: np.ndarray, clear: np.ndarray, faint: np.ndarray, width: float) -> np.ndarray:
    """The clear lanes, and the faint ones that lie a pitch from another lane."""
    pitch, chosen = _pitch(centres[clear], width), clear.copy()
    for lane in [*np.flatnonzero(faint), *np.flatnonzero(faint)[::-1]]:
        chosen[lane] |= abs(np.abs(centres[chosen] - centres[lane]).min() / pitch - 1) < 0.2
    return chosen


def _make_up(centres: np.ndarray, chosen: np.ndarray, strength: np.ndarray, count: int, view: View) -> np.ndarray:
    """The user counts more lanes than were seen: they are the empty wells between those, and then the wells beside."""
    lanes, pitch = centres[chosen].tolist(), _pitch(centres[chosen], view.width)
    while len(lanes) < count:
        gaps = np.diff(lanes)
        between = [lanes[i] + gap / round(gap / pitch) for i, gap in enumerate(gaps) if gap > 1.5 * pitch]
        beside = [x for x in (lanes[-1] + pitch, lanes[0] - pitch) if 0 <= x < view.picture.shape[1]]
        if not (free := between or beside):
            raise FileError(f"there is room for {len(lanes)} lanes like those found, not {count}; try --crop")
        lanes = sorted([*lanes, max(free, key=lambda x: strength[np.abs(centres - x) < 0.3 * pitch].sum())])
    return np.array(lanes)


def _wander(along: np.ndarray, offsets: np.ndarray, weights: np.ndarray, at: np.ndarray, view: View) -> np.ndarray:
    """How one lane strays from the common course: its spots' offsets, smoothed along the run."""
    if not weights.any():
        return np.zeros(len(at))
    mine, knots = weights > 0, np.linspace(at[0], at[-1], 64)
    pull = np.exp(-0.5 * ((knots[:, None] - along[mine]) / (0.08 * len(view.picture))) ** 2) + 0.003
    pull = pull * np.sqrt(weights[mine]) * (weights[mine] > 0.1 * weights.max())
    return np.interp(at, knots, pull @ offsets[mine] / pull.sum(axis=1))


def _ends(view: View, spots: Spots, good: np.ndarray, centres: np.ndarray) -> tuple[float, float]:
    """From the first and last bands out to the gel's ends, where the light changes abruptly, or the picture's."""
    reach = 0.75 * view.width
    level = np.quantile(view.picture[:, max(0, round(centres[0] - reach)) : round(centres[-1] + reach) + 1], 0.25, axis=1)
    jump = max(0.12 * np.median(spots.weight[good]), 3 * view.noise)
    steps = np.flatnonzero(np.abs(level[4:] - level[:-4]) > jump) + 2
    first, last = spots.along[good].min() - reach, spots.along[good].max() + reach
    return steps[steps < first].max(initial=-2) + 2, steps[steps > last].min(initial=len(level) + 1) - 2
