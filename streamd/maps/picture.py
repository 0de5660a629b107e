"""A sheet as a figure to look at: a row or two of panels for each product."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from streamd.maps.quantities import FIELD_MAPS, Look, limits, symbol
from streamd.maps.sheet import Sheet
from streamd.pipeline.model import Model

Panel = Callable[[Axes], None]

_COLUMNS = 3
_MOST_FEATURES = 6
_MOST_BARS = 40
_MOST_POINTS = 20_000
_MISSING = "#cfe0d5"  # a colour that none of the scales has
_INK = "#28618f"
_CLASS_COLOURS = colormaps["tab20"](np.r_[0:20:2, 1:20:2])


def draw(sheet: Sheet, model: Model) -> Figure:
    panels = [panel for name, make in _PRODUCTS.items() if name in sheet.names for panel in make(sheet, model)]
    columns = 2 if len(panels) == 4 else min(_COLUMNS, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(max(4.9 * columns, 7), 4.5 * rows + 0.4), dpi=120, layout="compressed")
    for number, panel in enumerate(panels, 1):
        panel(figure.add_subplot(rows, columns, number))
    dates = " to ".join(dict.fromkeys(date[:19].replace("T", " ") for date in sheet.dates[:1] + sheet.dates[-1:]))
    figure.suptitle("   ·   ".join(filter(None, (sheet.scan, dates, model.id))), parse_math=False, fontsize=11)
    return figure


def _field(sheet: Sheet, model: Model) -> Iterator[Panel]:
    for name, look in FIELD_MAPS.items():
        values = sheet.layer(name).read()
        if name == "velocity" and sheet.zero and sheet.zero.pixels:
            look = look._replace(title=f"{look.title}, less the quiet Sun's {sheet.zero.velocity:+.2f} km/s")
        if name != "chi2" or np.isfinite(values).any():  # features alone give none
            yield partial(_show, sheet, values, look, symbol(name))


def _features(sheet: Sheet, model: Model) -> Iterator[Panel]:
    layer = sheet.layer("features_values")
    for index, values in enumerate(np.moveaxis(layer.read(np.s_[..., :_MOST_FEATURES]), -1, 0)):
        yield partial(_show, sheet, values, Look(f"Feature {index + 1} of {layer.shape[-1]}", "cividis"), "")


def _reconstruction(sheet: Sheet, model: Model) -> Iterator[Panel]:
    pieces = list(sheet.pieces.values())
    middle = pieces[len(pieces) // 2]
    spectra = sheet.part(middle, "reconstruction_data")[:: math.ceil(middle.rows / 8)]
    look = FIELD_MAPS["chi2"]._replace(title="χ² of the reconstruction")
    yield partial(_show, sheet, sheet.layer("reconstruction_chi2").read(), look, "")
    yield from _spectra(model, spectra, "Reconstructed", np.s_[:: 3 if model.layout.channels == 4 else 1])


def _classes(sheet: Sheet, model: Model) -> Iterator[Panel]:
    index, known = sheet.layer("classes_index").read(), sheet.layer("classes_known").read()
    labels = model.maker("classes").labels
    if sheet.is_map:
        yield partial(_class_map, sheet, index, known)
    else:
        yield partial(_certainty, sheet.layer("classes_probability").read(), known)
    yield partial(_class_counts, labels, index, known)
    tables = model.bundle.parts["classifier"].tables
    if "centres" in tables and "reconstruction" in model.products:
        yield from _spectra(model, model.decode(tables["centres"]), "Each class's mean", np.s_[:])


def _telemetry(sheet: Sheet, model: Model) -> Iterator[Panel]:
    look = Look("Telemetry, by frame", "viridis", "positive")
    yield partial(_show, sheet, sheet.layer("telemetry_bits").read(), look, "bits a sample")


_PRODUCTS = {
    "strength": _field,
    "features_values": _features,
    "reconstruction_data": _reconstruction,
    "classes_index": _classes,
    "telemetry_bits": _telemetry,
}


def _show(sheet: Sheet, values: np.ndarray, look: Look, unit: str, axes: Axes) -> None:
    """A map as an image. A list, or a lone slit, as points against the row."""
    axes.set_title(look.title, fontsize=11)
    if sheet.is_map and len(sheet.pieces) > 1:
        low, high = limits(look, values)
        colours = colormaps[look.colours].with_extremes(bad=_MISSING)
        _image(sheet, values, axes, cmap=colours, vmin=low, vmax=high)
        ticks = np.arange(0, 181, 45) if look.span == "angle" else None
        axes.figure.colorbar(axes.images[0], ax=axes, label=unit.replace("°", "degrees"), ticks=ticks, pad=0.02)
        return
    values = values[:, next(iter(sheet.pieces))] if sheet.is_map else values
    rows = np.arange(0, len(values), math.ceil(len(values) / _MOST_POINTS))
    axes.plot(rows, values[rows], ".", markersize=3, color=_INK)
    axes.set(xlabel="row", ylabel=unit.replace("°", "degrees"))


def _image(sheet: Sheet, values: np.ndarray, axes: Axes, **style: object) -> None:
    """Only the columns from the first slit to the last, with square arcseconds unless that leaves a sliver."""
    first, last, geometry = min(sheet.pieces), max(sheet.pieces), sheet.geometry
    x, y = np.array([first - 0.5, last + 0.5]), np.array([-0.5, len(values) - 0.5])
    axes.set(xlabel="slit", ylabel="row")
    if geometry is not None and geometry.upright:
        x, y = geometry._replace(roll=0).arcseconds(x, y)
        axes.set(xlabel="solar x (arcsec)", ylabel="solar y (arcsec)")
    aspect = "equal" if 1 / 5 < np.ptp(x) / np.ptp(y) < 5 else "auto"
    style = {"origin": "lower", "extent": (*x, *y), "aspect": aspect, "interpolation": "nearest"} | style
    axes.imshow(values[:, first : last + 1], **style)  # type: ignore[arg-type]
    axes.set_xlim(min(x), max(x))
    axes.ticklabel_format(useOffset=False)
    axes.locator_params(nbins=5)


def _class_map(sheet: Sheet, index: np.ndarray, known: np.ndarray, axes: Axes) -> None:
    colours = _CLASS_COLOURS[index % len(_CLASS_COLOURS)].astype(np.float32)
    colours[~known] = 0, 0, 0, 1
    colours[index < 0] = to_rgba(_MISSING)
    _image(sheet, colours, axes)
    axes.set_title("Class (black: like none that was taught)", fontsize=11)


def _certainty(probability: np.ndarray, known: np.ndarray, axes: Axes) -> None:
    bins = np.linspace(0, 1, 21).tolist()
    axes.hist(
        [probability[known], probability[~known & np.isfinite(probability)]], bins, stacked=True, color=[_INK, "k"]
    )
    axes.legend(["known", "like none that was taught"], frameon=False)
    axes.set(xlabel="probability of the label", ylabel="spectra")
    axes.set_title("Certainty", fontsize=11)


def _class_counts(labels: Sequence[str], index: np.ndarray, known: np.ndarray, axes: Axes) -> None:
    counts = np.bincount(index[known], minlength=len(labels))
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_BARS])
    names = [*(labels[i][:30] for i in shown), "unknown"]
    colours = [*_CLASS_COLOURS[shown % len(_CLASS_COLOURS)], "black"]
    axes.barh(range(len(names)), [*counts[shown], np.sum(~known & (index >= 0))], color=colours)
    axes.set_yticks(range(len(names)), names, parse_math=False, fontsize=min(10, 230 / len(names)))
    axes.set(xlabel="spectra", ylim=(len(names) - 0.4, -0.6))
    axes.set_title("Classes" if len(shown) == len(labels) else f"The {len(shown)} commonest classes", fontsize=11)


def _spectra(model: Model, spectra: np.ndarray, title: str, channels: slice) -> Iterator[Panel]:
    """A panel for each of `channels`, with a line for each spectrum in its class's colour."""
    layout = model.layout
    names = [f"Stokes {it}" for it in "IQUV"] if layout.channels == 4 else ["spectrum"] * layout.channels
    rows = layout.rows(spectra)

    def panel(channel: int, axes: Axes) -> None:
        axes.set_prop_cycle(color=_CLASS_COLOURS)
        axes.plot(range(layout.samples) if layout.axis is None else layout.axis, rows[:, channel].T, linewidth=1)
        axes.set_xlabel("wavelength (Å)" if layout.channels == 4 else "position")
        axes.set_title(f"{title} {names[channel]}", fontsize=11)
        axes.ticklabel_format(useOffset=False)

    return (partial(panel, channel) for channel in range(layout.channels)[channels][:4])
