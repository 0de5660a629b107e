"""What a user can tell the readers, where a file does not say it."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from streamd.errors import SettingError, describe, unknown

AXES = {"x": "x", "y": "y", "n": "rows", "t": "time", "s": "stokes", "w": "wavelength"}


def _axis_letters(given: Any) -> str:
    """`yxsw`, from that or from `y,x,stokes,wavelength`."""
    words = re.findall(r"\w+", (given if isinstance(given, str) else " ".join(given)).lower())
    short = {name: letter for letter, name in AXES.items()}
    letters = "".join(short.get(word, word) for word in words)
    if not set(letters) <= set(AXES) or len(set(letters)) != len(letters) or "w" not in letters:
        accepted = ", ".join(f"{letter} ({name})" for letter, name in AXES.items())
        raise ValueError(f"name each axis once, w among them, from {accepted}")
    if "n" in letters and "y" in letters:
        raise ValueError("n and y both stand for a frame's rows; use one")
    return letters


class ReadOptions(BaseModel):
    """Each reader looks at those that concern it.

    axes: the order of a cube's axes, as numpy lists them, in the letters of `AXES`.
    array: the name of the array in an .npz file, or of the HDU in a FITS file, that holds the spectra.
    part: of an .npz file with `x_train` and `x_test`, `train` or `test`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    axes: Annotated[str, BeforeValidator(_axis_letters)] | None = None
    array: str | None = None
    part: str | None = None


def parse_options(options: Mapping[str, Any]) -> ReadOptions:
    for name in options.keys() - ReadOptions.model_fields.keys():
        raise unknown("option for reading", name, ReadOptions.model_fields)
    try:
        return ReadOptions(**options)
    except ValidationError as error:
        raise SettingError(describe(error)) from error
