"""Files to Frames."""
