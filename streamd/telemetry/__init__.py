"""Telemetry files: spectra into .sdz, and .sdz into FITS or numpy files."""
