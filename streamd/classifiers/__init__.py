"""Spectra to class labels."""
