"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

ModelName = Annotated[str, typer.Option("--model", help="A shipped model's name, or a bundle's directory.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def option(kind: Any, name: str, text: str, **more: Any) -> Any:
    return Annotated[kind | None, typer.Option(name, help=text, show_default=False, **more)]


def _split(text: str | None) -> list[str] | None:
    return None if text is None else [each.strip() for each in text.split(",")]


FIELD_OPTIONS = {
    "method": option(str, "--method", "How to find the field: fit (the default), network, table or svm."),
    "instrument_profile": option(bool, "--instrument-profile", "Fit with the instrument's spectral profile."),
    "stray_light": option(bool, "--stray-light", "Fit stray light, with a filling factor."),
    "weights": option(
        str, "--weights", "The fit's weight for each Stokes parameter.", metavar="I,Q,U,V", callback=_split
    ),
    "mu": option(float, "--mu", "The cosine of the heliocentric angle."),
}
TELEMETRY_OPTIONS = {
    "max_error": option(float, "--max-error", "Bound every sample's error, in standard deviations (the default, 1)."),
    "chi2": option(float, "--chi2", "Bound every profile's mean squared error, in variances."),
    "bits": option(float, "--bits", "Keep to a budget of bits a sample."),
    "lossless": option(bool, "--lossless", "Keep whole numbers exactly."),
    "features_only": option(bool, "--features-only", "Send the features alone, with no bound on the error."),
}

_Command = Callable[..., None]


def gathers(into: str, options: Mapping[str, Any]) -> Callable[[_Command], _Command]:
    """Give a command these options. It receives the ones that the user gave as a dict, in its parameter `into`."""

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: value for name in options if (value := arguments.pop(name)) is not None}
            command(**arguments, **{into: given})

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = [each for name, each in inspect.signature(command).parameters.items() if name != into]
        added = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in options.items()]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in [*own, *added]}
        return run

    return decorate
