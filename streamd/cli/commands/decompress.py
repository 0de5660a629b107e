"""`streamd decompress`."""

from pathlib import Path
from typing import Annotated

import typer

from streamd.cli.console import print_json, progress_bars
from streamd.cli.options import AsJson


def command(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="An .sdz file.")],
    out: Annotated[Path, typer.Option(help="A .fits file, which gets the headers too, or an .npy file.")],
    as_json: AsJson = False,
) -> None:
    """Restore the spectra of an .sdz file. It needs no model.

    Each scan gets a file of its own.
    """
    from streamd.telemetry.decompression import decompress_file

    with progress_bars() as progress:
        parts = decompress_file(source, out, progress)
    written = [{"file": str(name), "shape": part.shape, "dtype": part.dtype.name} for name, part in parts.items()]
    if as_json:
        print_json({"files": written})
        return
    for each in written:
        print("Wrote {file}: {dtype}, {shape}".format(**each))
