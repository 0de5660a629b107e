"""A simulated space link, from the instrument to the field on the ground. See docs/downlink.md."""
