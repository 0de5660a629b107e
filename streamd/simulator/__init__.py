"""Seeded, synthetic instruments."""
