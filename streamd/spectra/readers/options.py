"""What a user can tell the readers, where a file does not say it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from streamd.errors import unknown, validated

ROLES = ("labels", "groups")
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


def _decimal_mark(given: Any) -> Any:
    return {"point": ".", "comma": ","}.get(given, given) if isinstance(given, str) else given


def _crop(given: Any) -> Any:
    box = [int(edge) for edge in (given.replace(",", " ").split() if isinstance(given, str) else given)]
    if len(box) != 4 or not (0 <= box[0] < box[2] and 0 <= box[1] < box[3]):
        raise ValueError("give left,top,right,bottom, in pixels from the top left corner")
    return box


_Text = Annotated[str, BeforeValidator(str)]


class ReadOptions(BaseModel):
    """Each reader looks at those that concern it.

    axes: the order of a cube's axes, as numpy lists them, in the letters of `AXES`.
    array: the name of the array in an .npz file, or of the HDU in a FITS file, that holds the spectra.
    part: of an .npz file with `x_train` and `x_test`, `train` or `test`.
    labels, groups: a column or an array, a second file, `folders`, `files` or `none`.
    traces: whether a table's traces are its `rows` or its `columns`.
    axis_column: the heading or the number of a table's axis, or `none`.
    decimal: a table's decimal mark, `point` or `comma`.
    stretch: ignore tables' axes, so that traces of any length are laid end to end.
    lanes: how many a gel has.
    crop: the part of a photograph to look at: left, top, right and bottom, in pixels.
    direction: the way that the bands ran in the photograph.
    bands: whether they are `dark` or `light`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    axes: Annotated[str, BeforeValidator(_axis_letters)] | None = None
    array: _Text | None = None
    part: Literal["train", "test"] | None = None
    labels: _Text | None = None
    groups: _Text | None = None
    traces: Literal["rows", "columns"] | None = None
    axis_column: _Text | None = None
    decimal: Annotated[Literal[".", ","], BeforeValidator(_decimal_mark)] | None = None
    stretch: bool = False
    lanes: Annotated[int, Field(ge=1, le=200)] | None = None
    crop: Annotated[tuple[int, int, int, int], BeforeValidator(_crop)] | None = None
    direction: Literal["down", "up", "left", "right"] | None = None
    bands: Literal["dark", "light"] | None = None

    def file(self, role: str) -> Path | None:
        """The second file that `labels` or `groups` names, if that is what it names."""
        source = getattr(self, role)
        return Path(source) if source and Path(source).is_file() else None

    def column(self, role: str) -> str | None:
        """The same for a column or an array."""
        source = getattr(self, role)
        return None if source in ("folders", "files", "none") or self.file(role) else source


def parse_options(options: Mapping[str, Any]) -> ReadOptions:
    for name in options.keys() - ReadOptions.model_fields.keys():
        raise unknown("option for reading", name, ReadOptions.model_fields)
    return validated(ReadOptions, options)
