"""Frames of spectra: how they are read, put on a model's axis and cleaned."""
