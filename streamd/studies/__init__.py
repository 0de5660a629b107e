"""Comparisons of methods, and the simulated downlink."""
