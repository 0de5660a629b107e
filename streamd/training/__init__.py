"""Fits each part of a model and exports it. Needs the `train` extra."""
