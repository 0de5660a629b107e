"""The Model: arrays in, products out."""
