"""Slits into maps, FITS files and pictures."""
