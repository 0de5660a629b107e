"""The study's figure."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamd.studies.downlink.study import Outcome

_FATES = {
    "delivered": ("delivered", "#0072b2"),
    "lost": ("lost on the link", "#d55e00"),
    "waiting": ("still on board", "#56b4e9"),
    "dropped": ("no room on board", "#cccccc"),
}


def draw(outcome: Outcome) -> Figure:
    figure, results = Figure((13, 8.5), layout="constrained"), outcome.results
    (profiles, errors), (fill, ground) = figure.subplots(2, 2)
    figure.suptitle(
        f"{results['profiles']:,} profiles, and a link for {results['capacity_bits_per_sample']:.3g} bits a sample"
    )
    has_field = bool(np.isfinite(np.concatenate(outcome.strength)).any())
    _profiles(profiles, results)
    _errors(errors, results, has_field)
    _fill(fill, results)
    if has_field:
        _map(ground, outcome.strength)
    else:
        ground.set_axis_off()
    return figure


def _profiles(axes: Axes, results: dict[str, Any]) -> None:
    names, left = [each["scheme"] for each in results["schemes"]], np.zeros(len(results["schemes"]))
    for fate, (label, colour) in _FATES.items():
        shares = [100 * each[fate] / results["profiles"] for each in results["schemes"]]
        axes.barh(names, shares, left=left, color=colour, label=label)
        left += shares
    axes.set(title="What became of the profiles", xlabel="%", xlim=(0, 100))
    axes.invert_yaxis()
    axes.legend(loc="upper center", bbox_to_anchor=(0.4, -0.12), ncols=4, fontsize="small")


def _errors(axes: Axes, results: dict[str, Any], has_field: bool) -> None:
    errors = [each["field_error"]["strength"] if has_field else each["mean_chi2"] for each in results["schemes"]]
    shown = np.nan_to_num(errors, posinf=0)
    bars = axes.barh([each["scheme"] for each in results["schemes"]], shown, color="#0072b2")
    axes.bar_label(bars, [f"{error:.3g}" if np.isfinite(error) else "none" for error in errors], padding=3)
    axes.set(
        title="The error of those delivered",
        xlabel="median change in the field's strength, G" if has_field else "mean χ²",
    )
    axes.margins(x=0.12)
    axes.invert_yaxis()


def _fill(axes: Axes, results: dict[str, Any]) -> None:
    for each in results["schemes"]:
        first = each is results["schemes"][0]
        axes.plot(
            np.divide(results["times"], 60), np.multiply(each["fill"], 100), lw=3 if first else 1, label=each["scheme"]
        )
    axes.set(title="The store", xlabel="minutes", ylabel="% full", ylim=(0, 140), yticks=range(0, 101, 25))
    axes.legend(loc="upper center", ncols=3, fontsize="x-small")


def _map(axes: Axes, strength: list[np.ndarray]) -> None:
    image = np.full((max(map(len, strength)), len(strength)), np.nan)
    for column, values in zip(image.T, strength, strict=True):
        column[: len(values)] = values
    colours = colormaps["magma"].with_extremes(bad="#bfe8c4")
    shown = axes.imshow(image, colours, origin="lower", aspect="auto", interpolation="nearest")
    axes.figure.colorbar(shown, ax=axes, label="G")
    axes.set(title="The field under rate control; green is missing", xlabel="frame", ylabel="row")
