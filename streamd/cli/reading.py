"""The options of every command that reads files."""

from streamd.cli.options import option

GEL_OPTIONS = {
    "lanes": option(int, "--lanes", "How many lanes a gel has."),
    "crop": option(str, "--crop", "The part of a photograph to look at, in pixels.", metavar="LEFT,TOP,RIGHT,BOTTOM"),
    "direction": option(str, "--direction", "The way that the bands ran in a photograph: down, up, left or right."),
    "bands": option(str, "--bands", "Whether a gel's bands are dark or light."),
}
READ_OPTIONS = {
    "axes": option(str, "--axes", "A cube's axes in numpy's order, such as yxsw: s is Stokes, w wavelength, t time."),
    "array": option(str, "--array", "The array of an .npz file, or the HDU of a FITS file, that holds the spectra."),
    "part": option(str, "--part", "Of an .npz file with x_train and x_test: train or test."),
    "labels": option(str, "--labels", "Where the classes are: a column, a second file, folders, files or none."),
    "groups": option(str, "--groups", "Where the replicate groups are, in the same way."),
    "traces": option(str, "--traces", "Whether a table's traces are its rows or its columns."),
    "axis_column": option(str, "--axis-column", "The heading or number of a table's axis, or none."),
    "decimal": option(str, "--decimal", "A table's decimal mark: point or comma."),
    "stretch": option(bool, "--stretch", "Ignore tables' axes, and lay their traces end to end."),
    **GEL_OPTIONS,
}
