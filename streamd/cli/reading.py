"""The options of every command that reads files."""

from streamd.cli.options import _option as option

READ_OPTIONS = {
    "axes": option(str, "--axes", "A cube's axes in numpy's order, such as yxsw: s is Stokes, w wavelength, t time."),
    "array": option(str, "--array", "The array of an .npz file, or the HDU of a FITS file, that holds the spectra."),
    "part": option(str, "--part", "Of an .npz file with x_train and x_test: train or test."),
}
