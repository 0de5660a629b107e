"""Polarised line formation in a Milne-Eddington atmosphere, and its inversion."""
