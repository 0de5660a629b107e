"""Densitograms from a photograph of a gel.

`view` turns the picture upright, `spots` finds what may be bands, and `lanes` gathers those into lanes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from streamd.spectra.frame import Frame
from streamd.spectra.readers.gels.lanes import best_view, find_lanes
from streamd.spectra.readers.gels.photograph import Photograph, open_photograph
from streamd.spectra.readers.gels.view import find_views
from streamd.spectra.readers.options import ReadOptions

POINTS = 4000
_MEASURED = np.linspace(-0.3, 0.3, 21)  # of a lane's width: its edges are left out, where bands curl


@dataclass(frozen=True)
class Gel:
    """The lanes of a photograph, from left to right or from top to bottom.

    traces: float32 (lanes, POINTS), how dark a dark band is or how light a light one, from 0 to 255.
    edges: (2, lanes, POINTS, 2), x and y in the whole photograph of either side of each point.
    """

    traces: np.ndarray
    edges: np.ndarray
    direction: str
    bands: str


def frames(path: Path, options: ReadOptions) -> Iterator[Frame]:
    traces = digitise(open_photograph(path), options).traces
    yield Frame(traces, names=lane_names(path, len(traces)))


def lane_names(path: Path, count: int) -> np.ndarray:
    return np.array([f"{path.stem}:{number + 1}" for number in range(count)])


def digitise(photograph: Photograph, options: ReadOptions) -> Gel:
    grey = photograph.grey(options.crop)
    view, spots = best_view(find_views(grey, options.direction, options.bands, options.lanes))
    course = find_lanes(view, spots, options.lanes, POINTS)
    pixels = np.asarray(grey)

    def measure(across: np.ndarray) -> np.ndarray:
        x, y = view.to_photograph(across + course.width * _MEASURED[:, None], course.along)
        return ndimage.map_coordinates(pixels, (y, x), order=1, mode="nearest").mean(axis=0)

    light = np.array([measure(across) for across in course.across])
    sides = course.across + course.width * np.array([-0.5, 0.5])[:, None, None]
    edges = np.moveaxis(view.to_photograph(sides, course.along), 0, -1) + (options.crop or (0, 0))[:2]
    return Gel(light if view.bands == "light" else 255 - light, edges, view.direction, view.bands)
